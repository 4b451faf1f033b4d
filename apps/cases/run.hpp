// One run of a trainer within a case, and the figures that cases read from it.
#pragma once

#include "apps/diagnose/stored_run.hpp"

namespace lockstep::classic {

// Times are mean ms a step. Parts of the account are means over the ranks.
struct Run : diagnose::StoredRun {
  std::string command;  // as one would type it

  double part_ms(Part part) const { return mean_account()[part]; }
  double compute_ms() const { return mean_account().compute_ms(); }
  double exchanged_bytes() const;
  double startup_ms() const { return figure("/startup/total_ms"); }
  // By its JSON pointer in the summary.
  double figure(const char* pointer) const;
  // Zero if the run has no such finding.
  double cost_ms(const std::string& cause) const;
  // The median of the timed steps that had that many samples, from metrics.jsonl.
  double step_ms_with(Index samples) const;
};

}  // namespace lockstep::classic
