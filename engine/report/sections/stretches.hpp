// Picks the steps and ranks that the timeline shows.
#pragma once

#include "engine/report/sections/run_view.hpp"

namespace lockstep::report {

struct TracedStep {
  Index number = 0;
  double start_ms = 0;
  double end_ms = 0;
};

// Steps that followed one another. Times count from its first span.
struct Stretch {
  std::vector<TracedStep> steps;
  std::vector<TimelineEvent> spans;  // by rank, lane and start
  double ms = 0;
  double view_start_ms = 0;  // a few typical steps, to open on
  double view_end_ms = 0;
};

struct TimelineView {
  int ranks = 0;
  std::vector<Stretch> stretches;  // none if there is no view; the last is the one to open on
};

// Keeps about `most_spans`, by leaving out steps and then, in a very large job, ranks.
TimelineView choose_stretches(const RunRecord& run, std::size_t most_spans);

}  // namespace lockstep::report
