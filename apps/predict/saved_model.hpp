#pragma once

#include "models/saved_model.hpp"
