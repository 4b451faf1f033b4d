#include "engine/diagnosis/traced.hpp"

#include <algorithm>

namespace lockstep {

// A step is as long as the host's work and its waits, and as long as the GPU's work and its idle time. So a host that
// needs less time than the GPU leaves it idle only because something else has stopped it from running ahead.
HostPace::HostPace(const RunProfile& run, std::size_t rank) {
  constexpr double kMostShareOfWaits = 0.3;  // the rest is the latency of a wait and of a launch
  const double most_share = run.trace->has_stacks ? 0.7 : 0.5;
  const Account& account = run.ranks[rank].account;
  const TracedRank& traced = run.trace->ranks[rank];
  const double estimate_ms = std::min(traced.estimated_overhead_ms, most_share * traced.dispatch_ms);
  const std::optional<double> unprofiled_ms = traced.recorder.unprofiled_step_ms;
  const double measured_ms = std::max(0.0, account.step_ms - unprofiled_ms.value_or(0));
  if (run.device == DeviceKind::cpu) {
    overhead_ms = std::min(estimate_ms, measured_ms);
    dispatch_ms = traced.dispatch_ms - overhead_ms;
    return;
  }
  const double idle_ms = account[Part::launch];
  const double busy_ms = account.compute_ms() + account[Part::other] +
                         std::max(0.0, account[Part::exchange] - traced.unawaited_exchange_ms);
  const double behind_ms = std::clamp(traced.dispatch_ms - busy_ms, 0.0, idle_ms);
  const double estimated_share = estimate_ms > 0 ? std::min(estimate_ms / traced.dispatch_ms, kMostShareOfWaits) : 0;
  overhead_ms = unprofiled_ms ? std::min(measured_ms, idle_ms)
                              : std::min(behind_ms, estimate_ms) + estimated_share * (idle_ms - behind_ms);
  const bool host_sets_pace = unprofiled_ms && behind_ms > estimate_ms;
  dispatch_ms = std::max(0.0, traced.dispatch_ms - (host_sets_pace ? overhead_ms : std::max(overhead_ms, estimate_ms)));
  const double rest_ms = std::max(0.0, idle_ms - overhead_ms);
  launch_bound_ms = std::clamp(dispatch_ms - busy_ms, 0.0, rest_ms);
  sync_ms = std::min(traced.wait_ms, rest_ms - launch_bound_ms);
}

namespace {

// The step of the slowest rank if it never waited for another.
double longest_own_step(const Analysis& analysis,
                        const std::function<Cure(const Account&, const TracedRank&)>& cure_of) {
  const RunProfile& run = analysis.run;
  const double exchange_ms = run.critical_path()[Part::exchange];
  double ms = 0;
  for (std::size_t rank = 0; rank < run.ranks.size(); ++rank) {
    const Account& account = run.ranks[rank].account;
    const TracedRank& traced = run.trace->ranks[rank];
    const HostPace pace(run, rank);
    const Cure cure = cure_of(account, traced);
    // An early rank also sees transfer that the last one hides.
    const double waited_ms = account[Part::peer_wait] + std::max(0.0, account[Part::exchange] - exchange_ms);
    const double own_ms = account.step_ms - waited_ms - cure.device_ms;
    if (run.device == DeviceKind::cpu) {
      ms = std::max(ms, own_ms - pace.overhead_ms);
      continue;
    }
    const bool runs_ahead = cure.wait_ms >= 0.9 * traced.wait_ms && (cure.device_ms > 0 || cure.wait_ms > 0);
    const double host_ms = pace.dispatch_ms + traced.input_ms + traced.copy_ms + traced.allocator_ms - cure.host_ms;
    ms = std::max({ms, own_ms - (runs_ahead ? account[Part::launch] : pace.overhead_ms),
                   std::min(host_ms, account.step_ms - pace.overhead_ms)});
  }
  return ms;
}

}  // namespace

double wait_for_late_start_ms(const RunProfile& run) {
  if (!run.trace->has_collectives || !run.trace->waits_are_known()) return 0;
  const double latest_ms = std::ranges::max(run.trace->ranks, {}, &TracedRank::late_start_ms).late_start_ms;
  double ms = 0;
  for (std::size_t rank = 0; rank < run.ranks.size(); ++rank) {
    const double ahead_ms = (latest_ms - run.trace->ranks[rank].late_start_ms) / static_cast<double>(run.timed_steps);
    ms += std::min(ahead_ms, run.ranks[rank].account[Part::peer_wait]) / static_cast<double>(run.ranks.size());
  }
  return ms;
}

double step_after(const Analysis& analysis, const std::function<Cure(const Account&, const TracedRank&)>& cure_of) {
  const double now_ms = longest_own_step(analysis, [](const Account&, const TracedRank&) { return Cure{}; });
  return longest_own_step(analysis, cure_of) + std::max(0.0, unprofiled_step_ms(analysis) - now_ms);
}

int critical_rank(const Analysis& analysis) {
  return analysis.slowest_rank([](const RankProfile& rank) { return rank.last_share; });
}

double profiler_overhead_ms(const RunProfile& run) {
  if (!run.trace) return 0;
  // Each rank starts its own profiler, and in the first step waits for the last to do so.
  return HostPace(run, critical_rank(Analysis(run))).overhead_ms +
         (run.timed_steps > 1 ? wait_for_late_start_ms(run) : 0);
}

double unprofiled_step_ms(const Analysis& analysis) { return analysis.step_ms - profiler_overhead_ms(analysis.run); }

std::string place_in_script(const TracedRank& rank, const char* kind, const Origin& origin) {
  if (const auto lines = rank.recorder.lines.find(kind); lines != rank.recorder.lines.end())
    return " at " + lines->second;
  return origin.function.empty() ? "" : " in " + origin.function;
}

}  // namespace lockstep
