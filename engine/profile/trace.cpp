#include "engine/profile/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep {
namespace {

constexpr std::size_t kMostSpansOfAStep = 1000;

double host_ms(Clock::time_point time) { return ms_between(Clock::time_point(), time); }
// As trace.json stores it, so that a report that is drawn from the file is the same.
double to_nanoseconds(double ms) { return std::round(1e6 * ms) / 1e3 / 1e3; }

// What to add to this host's clock to read rank 0's. Ranks on one machine have one clock. Other machines take the
// quickest of a few barriers as the same instant, which is accurate to about the link's latency.
double offset_to_root_ms(const World& world) {
  constexpr int kTries = 8;
  double quickest = std::numeric_limits<double>::infinity();
  double offset = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const Clock::time_point start = Clock::now();
    world.barrier();
    const Clock::time_point end = Clock::now();
    const std::vector<double> all = world.gather(std::array{host_ms(end), ms_between(start, end)});
    const std::size_t leader = 2 * static_cast<std::size_t>(world.neighbours().front());
    if (all[1] + all[leader + 1] >= quickest) continue;
    quickest = all[1] + all[leader + 1];
    offset = all[0] - all[leader];
  }
  return offset;
}

std::string label_of(const Span& span, const std::vector<LayerProfile>& layers) {
  if (span.track == Track::exchange && span.activity != Activity::exchange)
    return fmt::format("{} {}", name_of(span.activity), span.detail);
  if (span.track == Track::exchange)
    return span.detail == kLossExchange ? "loss" : fmt::format("bucket {}", span.detail);
  const bool of_layer = (span.activity == Activity::forward || span.activity == Activity::backward) &&
                        span.detail >= 0 && span.detail < std::ssize(layers);
  return of_layer ? fmt::format("{} {}", name_of(span.activity), layers[span.detail].name) : name_of(span.activity);
}

}  // namespace

Trace::Trace(DeviceKind device, int ranks) : device_(device), kept_at_each_end_(std::clamp(192 / ranks, 1, 24)) {}

void Trace::add(const StepTimeline& timeline, Index step, bool follows) {
  Step kept{timeline, step, follows, Clock::now()};
  if (first_.size() < kept_at_each_end_) return first_.push_back(std::move(kept));
  latest_.push_back(std::move(kept));
  if (latest_.size() <= kept_at_each_end_) return;
  latest_.pop_front();
  latest_.front().follows = false;
}

// A device's times are known only against each other. But it cannot begin a span before the host has queued it, nor end
// a step after the host saw it end. The first bound is tight if the device ever waited for the host, else the second.
std::vector<Trace::Step> Trace::aligned_steps() const {
  std::vector<Step> steps = first_;
  steps.insert(steps.end(), latest_.begin(), latest_.end());
  for (auto begin = steps.begin(); begin != steps.end();) {
    const auto end = std::find_if(begin + 1, steps.end(), [](const Step& step) { return !step.follows; });
    double earliest = -std::numeric_limits<double>::infinity();
    double latest = std::numeric_limits<double>::infinity();
    bool waited_for_host = false;
    double elapsed = 0;
    for (auto step = begin; step != end; ++step) {
      step->origin_ms = elapsed;
      for (const Span& span : step->timeline.spans) {
        if (span.track == Track::host) continue;
        earliest = std::max(earliest, host_ms(span.host_begin) - elapsed - span.begin_ms);
        waited_for_host |= !step->timeline.host_ahead;
      }
      elapsed += step->timeline.step_ms;
      latest = std::min(latest, host_ms(step->seen_done) - elapsed);
    }
    for (; begin != end; ++begin) begin->origin_ms += waited_for_host ? earliest : latest;
  }
  return steps;
}

std::vector<TimelineEvent> Trace::events_of(const Step& step, double least_wait_ms,
                                            const std::vector<LayerProfile>& layers) const {
  std::vector<TimelineEvent> events;
  const auto add = [&](Track track, const std::string& name, Part part, double begin_ms, double ms) {
    constexpr double kShortestMs = 5e-4;
    if (ms >= kShortestMs && events.size() < kMostSpansOfAStep)
      events.push_back({0, track, step.number, begin_ms, ms, part, name});
  };

  for (const auto& [part, span, begin_ms, ms] : intervals_of(step.timeline, device_)) {
    const double begin = step.origin_ms + begin_ms;
    if (part == Part::exchange) {
      const double for_peers = std::max(ms - least_wait_ms, 0.0);
      add(Track::compute, "wait for a peer", Part::peer_wait, begin, for_peers);
      add(Track::compute, "wait for the link", Part::exchange, begin + for_peers, ms - for_peers);
    } else {
      add(Track::compute, span != nullptr ? label_of(*span, layers) : name_of(part), part, begin, ms);
    }
  }
  for (const Span& span : step.timeline.spans) {
    const double on_host_ms = ms_between(span.host_begin, span.host_end);
    if (span.track == Track::exchange) {
      add(span.track, label_of(span, layers), part_of(span.activity), step.origin_ms + span.begin_ms,
          span.end_ms - span.begin_ms);
    } else if (span.track == Track::host) {
      add(span.track, name_of(span.activity), part_of(span.activity), host_ms(span.host_begin), on_host_ms);
    }
  }
  const auto queued = [](const Span& span) { return span.track == Track::compute; };
  const std::vector<Span>& spans = step.timeline.spans;
  if (const auto first = std::ranges::find_if(spans, queued); first != spans.end() && device_ == DeviceKind::cuda) {
    const Clock::time_point end = std::find_if(spans.rbegin(), spans.rend(), queued)->host_end;
    add(Track::host, fmt::format("queue step {}", step.number), Part::launch, host_ms(first->host_begin),
        ms_between(first->host_begin, end));
  }
  return events;
}

std::vector<TimelineEvent> Trace::events(const World& world, const std::vector<LayerProfile>& layers) const {
  const std::vector<Step> steps = aligned_steps();
  const double offset_ms = offset_to_root_ms(world);
  std::vector<double> least;  // each step's wait for the exchange, and then when the trace begins
  least.reserve(steps.size() + 1);
  double begin_ms = std::numeric_limits<double>::max();
  for (const Step& step : steps) {
    least.push_back(account_for(step.timeline, device_)[Part::exchange]);
    begin_ms = std::min(begin_ms, step.origin_ms);
    for (const Span& span : step.timeline.spans) begin_ms = std::min(begin_ms, host_ms(span.host_begin));
  }
  least.push_back(begin_ms + offset_ms);
  world.minimum(least);

  std::vector<TimelineEvent> events;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (TimelineEvent& event : events_of(steps[i], least[i], layers)) {
      event.rank = world.rank();
      event.start_ms = to_nanoseconds(event.start_ms + offset_ms - least.back());
      // A little shorter, so that rounding cannot make neighbours overlap, which Perfetto would refuse to draw.
      event.ms = to_nanoseconds(event.ms - 2e-6);
      events.push_back(std::move(event));
    }
  }
  return events;
}

}  // namespace lockstep
