#pragma once

#include <string>
#include <vector>

#include "engine/data/read/sequence_set.hpp"

namespace lockstep {

// All spellings of a class have one key: "Walk" and "walk", or "1" and "1.0". With `exact`, the key is the label.
std::string class_key(std::string_view label, bool exact);

struct MergedNames {
  std::vector<std::string> names;
  std::string example;  // two spellings that were merged, if any were
};

// That column of the held rows must have indices into `labels`. Merges the spellings of each name, and numbers the
// names in natural order, which does not depend on the order of the rows.
MergedNames merge_spellings(Rows& rows, Index col, const TextList& labels, bool exact);

// The same for the set's targets. Returns a note if any spellings were merged.
std::optional<std::string> number_classes(SequenceSet& set, const TextList& labels, bool exact);

// For each of `classes`, its number in `known`, or -1.
std::vector<int> match_classes(const std::vector<std::string>& classes, const std::vector<std::string>& known,
                               bool exact);

// Replaces each class number n among the set's targets with numbers[n].
void renumber_classes(SequenceSet& set, const std::vector<int>& numbers);

}  // namespace lockstep
