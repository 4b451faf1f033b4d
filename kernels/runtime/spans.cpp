#include "kernels/runtime/spans.hpp"

#include <utility>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

StepTimeline PendingTimeline::read() const {
  StepTimeline timeline{.step_ms = end_->ms_since(*origin_)};
  for (const Entry& entry : entries_) {
    Span& span = timeline.spans.emplace_back(entry.span);
    if (span.track == Track::host) continue;
    require(entry.end != nullptr, "every span ends within its step");
    span.begin_ms = entry.begin->ms_since(*origin_);
    span.end_ms = entry.end->ms_since(*origin_);
  }
  return timeline;
}

void SpanRecorder::start() {
  stop();
  step_.origin_ = mark(compute_);
}

void SpanRecorder::stop() { step_ = {}; }

void SpanRecorder::begin(Stream& stream, Activity activity, int detail) {
  if (!recording()) return;
  const Span span{.track = track_of(stream), .activity = activity, .detail = detail, .host_begin = Clock::now()};
  std::shared_ptr<Event> event = mark(stream);
  step_.entries_.push_back({.span = span, .begin = std::move(event)});
}

void SpanRecorder::end(Stream& stream) {
  if (recording()) mark(stream);
}

void SpanRecorder::add_host_span(Activity activity, Clock::time_point since, Clock::time_point until) {
  if (!recording()) return;
  step_.entries_.push_back({{.track = Track::host, .activity = activity, .host_begin = since, .host_end = until}});
}

PendingTimeline SpanRecorder::finish_step() {
  require(recording(), "start() comes before the first step");
  step_.end_ = mark(compute_);
  PendingTimeline finished = std::exchange(step_, {});
  step_.origin_ = finished.end_;
  return finished;
}

std::shared_ptr<Event> SpanRecorder::mark(Stream& stream) {
  // Events come free in the order they were taken, so only the next in the ring needs a look.
  if (next_event_ == events_.size()) next_event_ = 0;
  if (events_.empty() || events_[next_event_].use_count() > 1) {
    events_.insert(events_.begin() + static_cast<std::ptrdiff_t>(next_event_), device_.make_event(EventUse::timing));
  }
  std::shared_ptr<Event> event = events_[next_event_++];
  stream.record(*event);

  for (PendingTimeline::Entry& entry : step_.entries_) {
    if (entry.span.track != track_of(stream) || entry.end) continue;
    entry.end = event;
    entry.span.host_end = Clock::now();
  }
  return event;
}

}  // namespace lockstep
