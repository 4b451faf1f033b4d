#include "kernels/runtime/spans.hpp"

#include <cmath>
#include <span>
#include <utility>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/nvtx.hpp"

namespace lockstep {

const char* name_of(Activity activity) {
  constexpr std::array kNames{"input",     "copy",      "forward", "backward",   "exchange",
                              "optimizer", "allocator", "steps",   "compression"};
  return kNames.at(static_cast<std::size_t>(activity));
}

class SpanPattern {
 public:
  // Each span begins where the one before ended.
  void add(const Span& span, std::shared_ptr<Event> begin, std::shared_ptr<Event> end) {
    if (!origin_) origin_ = std::move(begin);
    parts_.push_back({span.activity, span.detail, std::move(end)});
  }

  // Reads the events, which must be done, and lets go of them.
  void settle() {
    if (!origin_) return;
    const double whole_ms = parts_.back().end->ms_since(*origin_);
    for (Part& part : parts_) {
      part.ends_at = whole_ms > 0 ? part.end->ms_since(*origin_) / whole_ms : 1;
      part.end.reset();
    }
    origin_.reset();
  }

  void divide(const Span& whole, std::vector<Span>& spans) {
    settle();
    Span span = whole;
    for (const Part& part : parts_) {
      span.activity = part.activity;
      span.detail = part.detail;
      span.end_ms = std::lerp(whole.begin_ms, whole.end_ms, part.ends_at);
      span.host_end = whole.host_begin +
                      std::chrono::duration_cast<Clock::duration>((whole.host_end - whole.host_begin) * part.ends_at);
      spans.push_back(span);
      span.begin_ms = span.end_ms;
      span.host_begin = span.host_end;
    }
  }

 private:
  struct Part {
    Activity activity;
    int detail = 0;
    std::shared_ptr<Event> end;
    double ends_at = 0;  // as a share of the whole
  };

  std::shared_ptr<Event> origin_;
  std::vector<Part> parts_;
};

StepTimeline PendingTimeline::read() const {
  if (measured_) measured_->settle();
  StepTimeline timeline{.step_ms = end_->ms_since(*origin_), .host_ahead = host_ahead_};
  timeline.spans.reserve(entries_.size());
  // Asking the driver takes a microsecond, and most spans begin at the event that ended the one before.
  std::pair<const Event*, double> last{nullptr, 0};
  const auto time_of = [&](const Event& event) {
    if (last.first != &event) last = {&event, event.ms_since(*origin_)};
    return last.second;
  };
  for (const Entry& entry : entries_) {
    Span span = entry.span;
    if (span.track != Track::host) {
      require(entry.end != nullptr, "every span ends within its step");
      span.begin_ms = time_of(*entry.begin);
      span.end_ms = time_of(*entry.end);
    }
    entry.pattern ? entry.pattern->divide(span, timeline.spans) : timeline.spans.push_back(span);
  }
  return timeline;
}

void SpanRecorder::start() {
  stop();
  step_.origin_ = mark(compute_);
}

void SpanRecorder::stop() {
  step_ = {};
  open_ = {};
}

void SpanRecorder::begin(Stream& stream, Activity activity, int detail) {
  if (!recording()) return;
  const Span span{.track = track_of(stream), .activity = activity, .detail = detail, .host_begin = Clock::now()};
  std::shared_ptr<Event> event = mark(stream);
  open_.at(static_cast<std::size_t>(span.track)) = step_.entries_.size();
  step_.entries_.push_back(
      {.span = span, .begin = std::move(event), .nvtx_range = begin_nvtx_range(name_of(activity), detail)});
}

void SpanRecorder::end(Stream& stream) {
  if (recording()) mark(stream);
}

void SpanRecorder::add_host_span(Activity activity, Clock::time_point since, Clock::time_point until) {
  if (!recording()) return;
  step_.entries_.push_back({{.track = Track::host, .activity = activity, .host_begin = since, .host_end = until}});
}

std::shared_ptr<SpanPattern> SpanRecorder::measure(const std::function<void()>& queue) {
  std::optional<std::size_t>& open = open_.at(static_cast<std::size_t>(Track::compute));
  require(!open, "a span that began outside a pattern ends outside it");
  std::vector<PendingTimeline::Entry>& entries = step_.entries_;
  const std::size_t first = entries.size();
  try {
    queue();
  } catch (const std::exception&) {
    if (open) end_nvtx_range(entries[*open].nvtx_range);
    open.reset();
    entries.resize(first);
    throw;
  }
  if (!open) return nullptr;
  end(compute_);
  step_.measured_ = std::make_shared<SpanPattern>();
  for (const PendingTimeline::Entry& entry : std::span(entries).subspan(first)) {
    if (entry.span.track == Track::compute) step_.measured_->add(entry.span, entry.begin, entry.end);
  }
  return step_.measured_;
}

void SpanRecorder::begin_like(std::shared_ptr<SpanPattern> pattern, Clock::time_point since) {
  if (!recording()) return;
  begin(compute_, Activity::whole_steps);
  step_.entries_.back().span.host_begin = since;
  step_.entries_.back().pattern = std::move(pattern);
}

PendingTimeline SpanRecorder::finish_step() {
  require(step_.origin_ != nullptr, "start() comes before the first step");
  step_.end_ = mark(compute_);
  step_.host_ahead_ = !step_.origin_->done();
  PendingTimeline finished = std::exchange(step_, {});
  step_.origin_ = finished.end_;
  return finished;
}

std::shared_ptr<Event> SpanRecorder::mark(Stream& stream) {
  // Events are released in the order they were taken, so only the next one in the ring needs checking.
  if (next_event_ == events_.size()) next_event_ = 0;
  if (events_.empty() || events_[next_event_].use_count() > 1) {
    events_.insert(events_.begin() + static_cast<std::ptrdiff_t>(next_event_), device_.make_event(EventUse::timing));
  }
  std::shared_ptr<Event> event = events_[next_event_++];
  stream.record(*event);

  if (const auto open = std::exchange(open_.at(static_cast<std::size_t>(track_of(stream))), std::nullopt)) {
    PendingTimeline::Entry& entry = step_.entries_[*open];
    entry.end = event;
    entry.span.host_end = Clock::now();
    end_nvtx_range(entry.nvtx_range);
    if (observer_ && entry.span.track == Track::compute) observer_(entry.span);
  }
  return event;
}

}  // namespace lockstep
