#include "engine/kineto/gpu_timeline.hpp"

#include <algorithm>
#include <limits>

namespace lockstep::kineto {

GpuTimeline::GpuTimeline(const Trace& trace, const HostTimeline& host) {
  std::map<std::uint32_t, double> busy_ms;
  for (const Event& event : trace.gpu_work) busy_ms[event.place] += event.ms();
  gpu_count = static_cast<int>(busy_ms.size());
  if (gpu_count > 0) gpu = std::ranges::max_element(busy_ms, {}, [](const auto& each) { return each.second; })->first;
  link_to_launches(trace, host);
  find_steps(host);
  find_phases();
}

void GpuTimeline::link_to_launches(const Trace& trace, const HostTimeline& host) {
  std::vector<std::pair<std::int64_t, const Event*>> launches;
  for (const Event& call : trace.calls) {
    if (call.number >= 0) launches.emplace_back(call.number, &call);
  }
  if (!std::ranges::is_sorted(launches)) std::ranges::sort(launches);
  double early_ms = 0;
  work.reserve(trace.gpu_work.size());
  for (const Event& event : trace.gpu_work) {
    if (event.place != gpu) continue;
    GpuWork& each = work.emplace_back(GpuWork{.event = &event, .time = event});
    const auto launch =
        std::ranges::lower_bound(launches, event.number, {}, [](const auto& pair) { return pair.first; });
    if (launch != launches.end() && launch->first == event.number) each.launch = launch->second;
    each.phase = host.phase_at(each.launched());
    early_ms = std::max(early_ms, each.launched() - event.begin);
  }
  // The profiler's two clocks can be so far apart that a kernel seems to run before its launch.
  for (GpuWork& each : work) {
    each.time = {each.time.begin + early_ms, each.time.end + early_ms};
    if (is_compute(each.event->role) && each.launch != nullptr)
      done_by_launch_.emplace_back(each.launched(), each.time.end);
  }
  if (!std::ranges::is_sorted(done_by_launch_)) std::ranges::sort(done_by_launch_);
  for (std::size_t i = 1; i < done_by_launch_.size(); ++i)
    done_by_launch_[i].second = std::max(done_by_launch_[i].second, done_by_launch_[i - 1].second);
}

double GpuTimeline::done_with(double host_time) const {
  const auto later = std::ranges::upper_bound(done_by_launch_, std::pair(host_time, host_time));
  return later == done_by_launch_.begin() ? host_time : std::max(host_time, later[-1].second);
}

void GpuTimeline::find_steps(const HostTimeline& host) {
  // The GPU may still be busy with steps that were launched before the trace began.
  double end = -std::numeric_limits<double>::infinity();
  const auto first_launched = std::ranges::find_if(
      work, [](const GpuWork& each) { return each.launch != nullptr && is_compute(each.event->role); });
  if (first_launched != work.end() && host.step_bounds != StepBounds::whole_trace) {
    const double start = host.steps.front().begin;
    double busy_ms = 0;
    for (auto each = work.begin(); each != first_launched; ++each) {
      if (each->launch != nullptr || each->time.end <= start) continue;
      busy_ms += each->time.ms();
      if (2 * busy_ms > each->time.end - start)
        end = std::max(end, std::min(each->time.end, first_launched->time.begin));
    }
  }
  for (const HostStep& step : host.steps) {
    const double begin = std::max(end, done_with(step.begin));
    end = std::max(begin, done_with(step.end));
    steps.push_back({begin, end});
  }
}

void GpuTimeline::find_phases() {
  constexpr double kUsualPauseMs = 0.002;
  constexpr double kLongestPauseMs = 0.05;
  std::array<std::vector<Interval>, kComputeParts.size()> times;
  std::vector<Interval> long_pauses;
  std::vector<Interval> waiting;
  double busy_until = work.empty() ? 0 : work.front().time.begin;
  double computed_until = busy_until;
  for (const GpuWork& each : work) {
    const Interval pause{busy_until, each.time.begin};
    busy_until = std::max(busy_until, each.time.end);
    const bool was_queued = each.launch != nullptr && each.launch->end <= pause.begin;
    if (was_queued && pause.ms() > kLongestPauseMs) long_pauses.push_back(pause);
    if (!is_compute(each.event->role)) continue;
    const bool joins = pause.ms() > 0 && pause.ms() <= (was_queued ? kLongestPauseMs : kUsualPauseMs);
    times.at(std::ranges::find(kComputeParts, each.phase) - kComputeParts.begin())
        .push_back({joins ? pause.begin : each.time.begin, each.time.end});
    if (each.launch != nullptr) waiting.push_back({std::max(each.launch->end, computed_until), each.time.begin});
    computed_until = std::max(computed_until, each.time.end);
  }
  for (std::size_t phase = 0; phase < phases.size(); ++phase) phases.at(phase) = Intervals(std::move(times.at(phase)));
  stalls = Intervals(std::move(long_pauses));
  queued = Intervals(std::move(waiting));
}

double idle_percent(const Trace& trace) {
  const Intervals busy = time_of(trace.gpu_work, [](const Event& /*event*/) { return true; });
  if (busy.all().empty()) return 100;
  return std::max(0.0, 100 * (1 - busy.ms() / (busy.all().back().end - busy.all().front().begin)));
}

std::optional<double> overlap_percent(const Trace& trace) {
  const Intervals collectives = time_of(trace.gpu_work, has_role(Role::collective_kernel));
  if (collectives.all().empty()) return std::nullopt;
  return 100 * (collectives & time_of(trace.gpu_work, has_role(Role::kernel))).ms() / collectives.ms();
}

}  // namespace lockstep::kineto
