// The loss and the step time as training went on, and the reader of metrics.jsonl.
#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "engine/record/result.hpp"

namespace lockstep {

// Holds any number of values in a few hundred bins of equal size. When there are too many bins, neighbours merge.
class Curve {
 public:
  struct Bin {
    Index count = 0;
    Index finite = 0;  // only these values are in the sum and the bounds
    double step_sum = 0;
    double sum = 0;
    double low = std::numeric_limits<double>::infinity();
    double high = -std::numeric_limits<double>::infinity();

    void merge(const Bin& other);
  };

  void add(Index step, double value);
  const std::vector<Bin>& bins() const { return bins_; }
  Index steps_per_bin() const { return steps_per_bin_; }

 private:
  std::vector<Bin> bins_;
  Index steps_per_bin_ = 1;
};

struct TrainingCurves {
  Curve loss;
  Curve step_ms;  // without the warm-up
  std::optional<Index> first_step_not_finite;
  std::string damage;  // what could not be read
};

// Calls `take` for each line that can be read, and says what is wrong with the others. A missing file has no lines.
std::string read_metrics(const std::filesystem::path& file, const std::function<void(const StepReport&)>& take);
TrainingCurves read_curves(const std::filesystem::path& file, Index warmup_steps);

}  // namespace lockstep
