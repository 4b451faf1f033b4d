// How a model's training data was read and preprocessed, so that new data can be treated in the same way.
#pragma once

#include "engine/data/normalization.hpp"
#include "engine/data/prepare/sample_rules.hpp"
#include "engine/data/read/data_file.hpp"

namespace lockstep {

struct ReadingRules {
  std::optional<TableColumns> columns;
  MissingPolicy missing = MissingPolicy::error;
  int window = 0;
  bool channels_first = false;
  bool exact_labels = false;
  SampleRules samples;
  std::vector<std::string> missing_values;
};

struct DataRecipe {
  ReadingRules rules;
  Normalization normalization;
  std::vector<std::string> classes;
};

// As JSON, in the earliest version that holds them.
std::string rules_to_text(const ReadingRules& rules);
// Text that is damaged, or of a later version, is an InputError.
ReadingRules rules_from_text(const std::string& text);

}  // namespace lockstep
