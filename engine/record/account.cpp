#include "engine/record/account.hpp"

#include <algorithm>

namespace lockstep {
namespace {

// Adds an interval of the compute stream's time that the host queued between `from` and `to`. The time that the host
// then spent on the loader or the driver counts for those parts, and the rest for the interval's own.
void add_interval(std::vector<PartInterval>& intervals, const StepTimeline& timeline, PartInterval interval,
                  Clock::time_point from, Clock::time_point to) {
  for (const Span& span : timeline.spans) {
    if (timeline.host_ahead || interval.ms <= 0) break;
    if (span.track != Track::host || span.host_end <= from || span.host_end > to) continue;
    const double stalled = std::min(interval.ms, ms_between(span.host_begin, span.host_end));
    intervals.push_back({part_of(span.activity), nullptr, interval.begin_ms, stalled});
    interval.begin_ms += stalled;
    interval.ms -= stalled;
  }
  if (interval.ms > 0) intervals.push_back(interval);
}

// While compute waits for the exchange, that may be doing arithmetic of its own, for which the link is not to blame.
double arithmetic_ms_during(const Span& wait, const StepTimeline& timeline) {
  double ms = 0;
  for (const Span& span : timeline.spans) {
    if (span.track != Track::exchange || span.activity == Activity::exchange) continue;
    ms += std::max(0.0, std::min(span.end_ms, wait.end_ms) - std::max(span.begin_ms, wait.begin_ms));
  }
  return ms;
}

}  // namespace

void Account::add(const Account& other, double weight) {
  step_ms += weight * other.step_ms;
  for (std::size_t part = 0; part < parts.size(); ++part) parts.at(part) += weight * other.parts.at(part);
}

Part part_of(Activity activity) {
  switch (activity) {
    case Activity::input: return Part::input;
    case Activity::copy: return Part::copy;
    case Activity::forward:
    case Activity::whole_steps: return Part::forward;  // until the stepper says how it divides
    case Activity::backward: return Part::backward;
    case Activity::exchange: return Part::exchange;
    case Activity::compression:
    case Activity::optimizer: return Part::optimizer;
    case Activity::allocator: return Part::allocator;
  }
  return Part::other;
}

std::vector<PartInterval> intervals_of(const StepTimeline& timeline, DeviceKind device) {
  std::vector<PartInterval> intervals;
  // Between spans nothing is queued: a GPU is idle, waiting for the host, while a CPU is itself the host.
  const Part between = device == DeviceKind::cuda ? Part::launch : Part::other;
  double device_ms = 0;
  Clock::time_point host_time = Clock::time_point::min();
  for (const Span& span : timeline.spans) {
    if (span.track != Track::compute) continue;
    add_interval(intervals, timeline, {between, nullptr, device_ms, span.begin_ms - device_ms}, host_time,
                 span.host_begin);
    const double arithmetic_ms = span.activity == Activity::exchange ? arithmetic_ms_during(span, timeline) : 0;
    add_interval(intervals, timeline,
                 {part_of(span.activity), &span, span.begin_ms, span.end_ms - span.begin_ms - arithmetic_ms},
                 span.host_begin, span.host_end);
    if (arithmetic_ms > 0) intervals.push_back({Part::optimizer, nullptr, span.end_ms - arithmetic_ms, arithmetic_ms});
    device_ms = span.end_ms;
    host_time = span.host_end;
  }
  if (timeline.step_ms > device_ms)
    intervals.push_back({Part::other, nullptr, device_ms, timeline.step_ms - device_ms});
  return intervals;
}

Account account_for(const StepTimeline& timeline, DeviceKind device) {
  Account account{.step_ms = timeline.step_ms};
  for (const PartInterval& interval : intervals_of(timeline, device)) account[interval.part] += interval.ms;
  return account;
}

}  // namespace lockstep
