// Numbers such as -999, which loggers and archives write where they have no value.
#pragma once

#include "engine/data/read/sequence_set.hpp"

namespace lockstep {

// A note for each such number that stands far from the other values of its column, or from the other classes.
std::vector<std::string> notes_on_sentinels(const SequenceSet& set, const std::vector<std::string>& target_names);

}  // namespace lockstep
