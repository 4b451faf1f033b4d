// Loss, step time and memory as training went on.
#pragma once

#include "engine/report/chart.hpp"
#include "engine/report/run.hpp"

namespace lockstep::report {

// metrics.jsonl, thinned to a few hundred points whatever its length. A point is the mean of `steps_per_point` lines,
// and its band their lowest and highest.
struct Metrics {
  bool found = false;
  ChartSeries loss;
  ChartSeries step_ms;  // without the warm-up
  long steps_per_point = 1;
  long damaged_lines = 0;
  std::optional<double> first_step_not_finite;
};

Metrics read_metrics(const Run& run);

std::string run_curves(const Run& run, const Metrics& metrics);
// The losses of several runs in one chart.
std::string loss_overlay(const std::vector<Run>& runs, const std::vector<Metrics>& metrics);

}  // namespace lockstep::report
