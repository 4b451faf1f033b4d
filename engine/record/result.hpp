// What a run achieved.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

struct StepReport {
  Index step = 0;  // from 1
  double loss = 0;
  Index tokens = 0;  // over all ranks
  double ms = 0;
};

// Of a regression, in the targets' own units. With quantiles they are the median's. Each is absent where it is not
// defined: all of them without a target, and NSE where the truth is constant.
struct Scores {
  std::optional<double> rmse;
  std::optional<double> mae;
  std::optional<double> nse;  // 1 - squared error / variance of the truth
  // With a horizon, those of the naive forecast, which repeats the last known value.
  std::optional<double> naive_rmse;
  std::optional<double> naive_mae;
  std::optional<double> naive_nse;
  std::optional<double> coverage;  // the share of the truth between the lowest and the highest quantile
};

struct NamedScores : Scores {
  std::string name;
  Index count = 0;  // target values
};

// The end of one id's validation data, for a plot. With a horizon it is made of whole forecasts, each from the end of
// the one before.
struct ExampleSeries {
  struct Point {
    double moment = 0;  // seconds since 1970, or the time's number, or without a time the row's
    std::string time;   // in ISO form, or that number
    int lead = 0;       // 0 without a horizon
    double truth = 0;   // NaN where it is missing
    double prediction = 0;
    double low = 0;  // the lowest and the highest quantile, or else the prediction
    double high = 0;
  };

  std::string id;  // empty if the data has none
  std::string target;
  bool has_dates = false;
  std::vector<Point> points;
};

struct Validation : Scores {
  Index count = 0;  // sequences or windows
  double loss = 0;
  std::optional<double> accuracy;  // for classification

  std::vector<Scores> by_lead;         // with a horizon; the first is lead 1
  std::vector<NamedScores> by_id;      // if there are ids, and each has a series of targets
  std::vector<NamedScores> by_target;  // if there are several
  std::optional<double> mean_nse;      // over the ids that have one
  std::vector<double> quantiles;
  std::vector<ExampleSeries> examples;  // at most four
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
