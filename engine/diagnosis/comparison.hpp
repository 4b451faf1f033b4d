// Why are two ranks not twice as fast as one? The ideal step and the losses add up to the measured step.
#pragma once

#include "engine/record/run_record.hpp"

namespace lockstep {

// It is negative for time that was won back.
struct LostTime {
  std::string cause;
  double ms = 0;
  std::string explanation;
  std::optional<Part> part;  // where it shows in the account, unless it is compute
};

struct ComparedRun {
  std::string name;
  int ranks = 1;
  int batch = 0;
  double tokens_per_step = 0;
  double step_ms = 0;
  const char* unit = "tokens";
};

struct Comparison {
  std::string verdict;
  ComparedRun baseline;
  ComparedRun other;
  bool modelled = false;  // either run is a rehearsal
  bool equal_work = true;
  double ideal_ms = 0;  // at the baseline's cost a token, on the other's ranks
  double speedup = 1;   // in tokens a second
  double ideal_speedup = 1;
  std::vector<LostTime> losses;  // the largest first; the last is whatever remains
  std::vector<std::string> notes;
};

// A run that timed no step is an InputError.
Comparison compare_runs(const RunRecord& baseline, const RunRecord& other);

}  // namespace lockstep
