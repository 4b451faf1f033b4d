#pragma once

#include "engine/train/session.hpp"

namespace lockstep {

using Trainer = Session;

}  // namespace lockstep
