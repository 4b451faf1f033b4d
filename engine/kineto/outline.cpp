#include "engine/kineto/outline.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::kineto {
namespace {

constexpr std::size_t kStepsDrawn = 8;
constexpr int kSlicesAStep = 200;

struct Candidate {
  const Intervals* time;
  Part part;
  const char* name;
};

// Each slice of the step goes to the candidate that has most of it, and neighbours of one kind are joined.
void add_lane(std::vector<TimelineEvent>& events, const std::vector<Candidate>& candidates, Interval step,
              const TimelineEvent& lane) {
  const double width = step.ms() / kSlicesAStep;
  const Candidate* last = nullptr;
  for (int index = 0; index < kSlicesAStep && width > 0; ++index) {
    const Interval slice{step.begin + index * width, step.begin + (index + 1) * width};
    const Candidate& most = *std::ranges::max_element(
        candidates, {}, [&](const Candidate& candidate) { return candidate.time->ms_within(slice); });
    if (std::exchange(last, &most) != &most)
      events.push_back({lane.rank, lane.track, lane.step, slice.begin, 0, most.part, most.name});
    events.back().ms += width;
  }
}

void name_after_longest_kernel(TimelineEvent& event, const Trace& trace) {
  const Event* longest = nullptr;
  for (const Event& each : beginning_in(trace.gpu_work, {event.start_ms, event.start_ms + event.ms})) {
    if (each.role == Role::kernel && (longest == nullptr || each.ms() > longest->ms())) longest = &each;
  }
  if (longest != nullptr && longest->ms() > event.ms / 2) event.name = trace.name_of(*longest);
}

}  // namespace

std::vector<TimelineEvent> outline_of(const Trace& trace, const HostTimeline& host, const GpuTimeline& gpu,
                                      const Attribution& attribution) {
  const std::size_t steps = std::min(kStepsDrawn, host.steps.size());
  std::vector<Candidate> parts;
  parts.reserve(kPartNames.size());
  for (std::size_t part = 0; part < kPartNames.size(); ++part)
    parts.push_back({&attribution.parts.at(part), static_cast<Part>(part), kPartNames.at(part)});
  const Intervals waiting = attribution.waiting | attribution.held_back;
  const Intervals queueing = Intervals({{host.steps.front().begin, host.steps[steps - 1].end}}) - waiting -
                             attribution.input - attribution.copying - attribution.allocating;
  const std::vector<Candidate> on_host{{&queueing, Part::launch, "queueing"},
                                       {&waiting, Part::other, "waiting"},
                                       {&attribution.input, Part::input, "input"},
                                       {&attribution.copying, Part::copy, "copy"},
                                       {&attribution.allocating, Part::allocator, "allocator"}};
  std::vector<TimelineEvent> events;
  for (std::size_t step = 0; step < steps; ++step) {
    const Index number = host.steps[step].number;
    add_lane(events, parts, gpu.steps[step], {.track = Track::compute, .step = number});
    if (!gpu.work.empty()) add_lane(events, on_host, host.steps[step], {.track = Track::host, .step = number});
  }
  for (TimelineEvent& event : events) {
    if (std::ranges::count(kComputeParts, event.part) > 0) name_after_longest_kernel(event, trace);
  }
  return events;
}

}  // namespace lockstep::kineto
