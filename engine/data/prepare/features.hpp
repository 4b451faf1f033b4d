// Makes a model's inputs of a table's columns: a categorical column becomes an input for each category, and the time
// becomes its place in the day, the week and the year.
#pragma once

#include "engine/data/prepare/sample_rules.hpp"
#include "engine/data/prepare/samples.hpp"

namespace lockstep {

// Both go by the training rows alone, or the validation rows would decide the model's shape.
void choose_categories(const Selection& training, SampleRules& rules);
void choose_calendar(const Selection& training, SampleRules& rules, std::vector<std::string>& notes);

struct Features {
  std::vector<std::string> names;  // empty if the set is no table
  std::vector<Index> targets;      // these and the next are numbers of inputs
  std::vector<Index> known;
  std::vector<Index> bounded;  // they lie within -1 and 1, and are not standardised
};

// Replaces the set's inputs. A category that the rules lack sets none of its column's inputs, and gets a note.
Features make_features(SequenceSet& set, const SampleRules& rules, std::vector<std::string>& notes);

// The model's inputs: the set's and, with a horizon, the known ones again for each lead.
inline Index count_inputs(const SequenceSet& set, const SampleRules& rules) {
  return set.inputs.cols + rules.horizon * std::ssize(rules.known_inputs);
}

}  // namespace lockstep
