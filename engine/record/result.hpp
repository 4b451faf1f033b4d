// What a run achieved.
#pragma once

#include <optional>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

struct StepReport {
  Index step = 0;  // from 1
  double loss = 0;
  Index tokens = 0;  // over all ranks
  double ms = 0;
};

struct Validation {
  Index count = 0;  // sequences
  double loss = 0;
  std::optional<double> accuracy;  // for classification
  std::optional<double> rmse;      // for regression, in the targets' own units
};

struct TimeStatistics {
  double median = 0;
  double mean = 0;
  double p95 = 0;
};

// Each is the largest over the ranks.
struct MemoryUse {
  double peak_mib = 0;
  double reserved_mib = 0;
  Index driver_allocations_after_warmup = 0;
};

struct TrainingResult {
  Index steps = 0;
  Index tokens = 0;
  std::optional<double> final_loss;
  // Times are of the steps after the warm-up.
  Index warmup_steps = 0;
  TimeStatistics step_ms;
  double tokens_per_second = 0;
  std::optional<Validation> validation;
  MemoryUse memory;

  bool finished = true;               // false if a signal stopped it
  std::optional<Index> resumed_from;  // `steps` and `tokens` include what came before; the times do not
  Index timed_steps = 0;
  bool stopped_early = false;
  std::optional<Index> best_step;    // with early stopping, the step whose weights were kept and validated
  std::optional<double> loss_scale;  // at the end, if the loss was scaled
  Index skipped_steps = 0;           // because their gradient overflowed
};

}  // namespace lockstep
