// Picks what the timeline shows of trace.json.
#pragma once

#include "engine/report/run.hpp"
#include "engine/report/trace_events.hpp"

namespace lockstep::report {

struct TracedStep {
  long number = 0;
  double start_ms = 0;
  double end_ms = 0;
};

// Steps that followed one another. Times count from its first span.
struct Stretch {
  std::vector<TracedStep> steps;
  std::vector<TracedSpan> spans;  // by rank, lane and start
  double ms = 0;
  double view_start_ms = 0;  // a few typical steps, to open on
  double view_end_ms = 0;
};

struct Trace {
  bool damaged = false;
  int ranks = 0;
  std::vector<Stretch> stretches;  // none if there is no trace; the last is the one to open on
};

// Keeps about `most_spans`, by leaving out steps and then, in a very large job, ranks.
Trace read_trace(const Run& run, std::size_t most_spans);

}  // namespace lockstep::report
