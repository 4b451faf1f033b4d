// The checks for a PyTorch job. Their causes and thresholds are those of any run, but a trace has other evidence, and
// the advice is in PyTorch's terms. docs/pytorch.md states the rules.
#pragma once

#include "engine/diagnosis/analysis.hpp"
#include "engine/record/trace_profile.hpp"

namespace lockstep {

// Why a rank's GPU had nothing queued. The three parts do not overlap, and are within `launch`.
struct HostPace {
  double overhead_ms = 0;  // the profiler's; on a CPU it is within compute
  double launch_bound_ms = 0;
  double sync_ms = 0;
  double dispatch_ms = 0;  // the host's time without the profiler

  HostPace(const RunProfile& run, std::size_t rank);
};

// What following a piece of advice takes away from one rank.
struct Cure {
  double device_ms = 0;
  double host_ms = 0;
  double wait_ms = 0;  // of the host, for the GPU
};

// The step after the cure, without the profiler.
double step_after(const Analysis& analysis, const std::function<Cure(const Account&, const TracedRank&)>& cure_of);
// The mean rank's wait for the one that began the first step last.
double wait_for_late_start_ms(const RunProfile& run);
// Zero for a run that is not from traces.
double profiler_overhead_ms(const RunProfile& run);
double unprofiled_step_ms(const Analysis& analysis);
// The rank that the others wait for most often.
int critical_rank(const Analysis& analysis);
// Such as " at train.py:12". Empty if the trace does not say.
std::string place_in_script(const TracedRank& rank, const char* kind, const Origin& origin = {});

// traced_host.cpp
void check_traced_input(Analysis& analysis);
void check_traced_copies(Analysis& analysis);
void check_traced_allocator(Analysis& analysis);
void check_data_parallel(Analysis& analysis);
void check_traced_waits(Analysis& analysis);
void check_traced_launches(Analysis& analysis);
// traced_ranks.cpp
void check_traced_duplicates(Analysis& analysis);
void check_traced_late_ranks(Analysis& analysis);
// traced_link.cpp
void check_traced_exchange(Analysis& analysis);
// traced_limits.cpp
void note_profilers_overhead(Analysis& analysis);
void note_limits_of_traces(Analysis& analysis);

}  // namespace lockstep
