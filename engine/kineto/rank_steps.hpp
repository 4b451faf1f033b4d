// All that is kept of a rank's trace while the other ranks' are read.
#pragma once

#include "engine/kineto/trace.hpp"
#include "engine/record/profile.hpp"
#include "engine/record/timeline.hpp"

namespace lockstep::kineto {

struct Step : Interval {
  Index number = 0;
  Account account;  // one rank cannot tell a slow link from a late peer, so at first `exchange` holds both
  double batch_elements = 0;
};

struct Collective : Interval {
  Index step = 0;
  std::string kind;
  ProcessGroup group;
  double bytes = 0;  // 0 if the trace does not say
  bool is_allreduce = false;
  std::optional<double> transfer_ms;  // at its end; known once it has been found on the other ranks
};

struct RankSteps {
  std::filesystem::path path;
  std::optional<int> rank;
  std::int64_t process = 0;
  bool on_gpu = false;
  bool has_half_gradients = false;

  std::vector<Step> steps;
  std::vector<Collective> collectives;
  Intervals exposed;                    // the time that counts for `exchange`
  std::vector<TimelineEvent> timeline;  // of the first steps
  RankProfile profile;                  // without the accounts
  TracedRank figures;
  TraceProfile job;  // as far as this trace shows it, and without ranks
};

RankSteps steps_of(const Trace& trace);

}  // namespace lockstep::kineto
