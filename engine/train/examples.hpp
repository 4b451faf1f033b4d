// Keeps a few stretches of validation's predictions beside the truth, for the report to plot.
#pragma once

#include <map>

#include "comm/world/world.hpp"
#include "engine/data/normalization.hpp"
#include "engine/data/prepare/estimate.hpp"
#include "engine/data/prepare/sample_rules.hpp"
#include "engine/data/prepare/samples.hpp"
#include "engine/record/result.hpp"

namespace lockstep {

class Examples {
 public:
  // The set's targets are by step. Every rank chooses the same stretches.
  Examples(const SampleList& samples, SampleRules rules, const ColumnScaling& target_scaling,
           const std::vector<std::string>& target_names);

  // Takes the outputs for the window that ends in `row`, or for that step.
  void add(Index row, const float* outputs);
  // Communicates.
  std::vector<ExampleSeries> finish(const World& world);

 private:
  struct Place {
    Index target = 0;
    Index first_point = 0;  // over all series
  };

  void add_series(const RowRange& sequence, const RowRange& ends, Index target, const std::string& name);

  const SequenceSet& set_;
  SampleRules rules_;
  const ColumnScaling& scaling_;
  std::vector<ExampleSeries> series_;
  std::multimap<Index, Place> places_;  // by row
  std::vector<double> values_;          // for each point its prediction, low and high; 0 if another rank has it
};

}  // namespace lockstep
