#pragma once

#include <string>
#include <vector>

#include "engine/data/read/sequence_set.hpp"

namespace lockstep {

// Equal for the spellings of one class: "Walk" and "walk", "1" and "1.0". With `exact`, the label itself.
std::string class_key(std::string_view label, bool exact);

// For a set whose targets are numbers in `labels`. Merges the spellings of each class, and numbers the classes in
// natural order, which does not depend on the order of the rows. Returns a note if any were merged.
std::optional<std::string> settle_classes(SequenceSet& set, const TextList& labels, bool exact);

// For each of `classes`, its number in `known`, or -1.
std::vector<int> match_classes(const std::vector<std::string>& classes, const std::vector<std::string>& known,
                               bool exact);

// Replaces each class number n among the set's targets with numbers[n].
void renumber_classes(SequenceSet& set, const std::vector<int>& numbers);

}  // namespace lockstep
