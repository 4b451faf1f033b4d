// Records what each stream did and when. Nothing here interprets the times: engine/profile does.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/device.hpp"

namespace lockstep {

// `whole_steps` is a graph or a fused kernel, inside which no event can be placed. On the exchange's track, only
// `exchange` is transfer: `compression` and `optimizer` are arithmetic that an exchange does between its transfers.
enum class Activity { input, copy, forward, backward, exchange, optimizer, allocator, whole_steps, compression };

const char* name_of(Activity activity);

// The detail of the exchange that sums the loss, ahead of the buckets.
constexpr int kLossExchange = -1;

// The two streams of a step, and the host thread that feeds them.
enum class Track { compute, exchange, host };

struct Span {
  Track track = Track::compute;
  Activity activity = Activity::forward;
  int detail = 0;  // the layer or the bucket
  // When the device did the work, in ms after it ended the step before. Zero on the host's track.
  double begin_ms = 0;
  double end_ms = 0;
  // When the host queued it, or on the host's track, did it.
  Clock::time_point host_begin;
  Clock::time_point host_end;
};

struct StepTimeline {
  double step_ms = 0;  // from the end of the step before to the end of this one, on the device
  std::vector<Span> spans;
  // Whether the whole step was queued before the device began it, so that the device never waited for the host.
  bool host_ahead = false;
};

// How the time of some work divides into spans, as events within it once showed.
class SpanPattern;

// A step's spans while the device may still be working on it.
class PendingTimeline {
 public:
  bool done() const { return end_->done(); }
  StepTimeline read() const;

 private:
  friend class SpanRecorder;
  struct Entry {
    Span span;
    std::shared_ptr<Event> begin;
    std::shared_ptr<Event> end;
    std::uint64_t nvtx_range = 0;
    std::shared_ptr<SpanPattern> pattern;  // if it is set, the span is read as several
  };

  std::shared_ptr<Event> origin_;
  std::shared_ptr<Event> end_;
  std::vector<Entry> entries_;
  std::shared_ptr<SpanPattern> measured_;  // in this step
  bool host_ahead_ = false;
};

// Timing costs one event a span, since neighbours share theirs, and never waits for the device. It is not thread-safe.
class SpanRecorder {
 public:
  SpanRecorder(Device& device, Stream& compute) : device_(device), compute_(compute) {}

  // The next step is timed from here. Until this is called, and after stop(), nothing is recorded.
  void start();
  void stop();
  // Without spans, only whole steps are timed.
  void record_spans(bool wanted) { spans_wanted_ = wanted; }
  // Called as each span of the compute stream ends, once its work is queued.
  void observe(std::function<void(const Span&)> observer) { observer_ = std::move(observer); }

  // Ends the span that is open on `stream`, if there is one, and begins another.
  void begin(Stream& stream, Activity activity, int detail = 0);
  void end(Stream& stream);
  void add_host_span(Activity activity, Clock::time_point since, Clock::time_point until = Clock::now());

  // An event within a graph holds up the kernels around it, and must be replaced for each replay. So only some steps
  // have them: the spans that `queue` begins on the compute stream are a pattern for others. It is null if spans are
  // not being recorded. If `queue` throws, its spans are forgotten.
  std::shared_ptr<SpanPattern> measure(const std::function<void()>& queue);
  // Begins a span on the compute stream whose time is divided as the pattern's was. The host began on it `since`.
  void begin_like(std::shared_ptr<SpanPattern> pattern, Clock::time_point since);
  bool recording() const { return spans_wanted_ && step_.origin_ != nullptr; }

  // Every other stream's spans must have ended, and the compute stream must have waited for them.
  PendingTimeline finish_step();

 private:
  Track track_of(const Stream& stream) const { return &stream == &compute_ ? Track::compute : Track::exchange; }
  std::shared_ptr<Event> mark(Stream& stream);

  Device& device_;
  Stream& compute_;
  std::vector<std::shared_ptr<Event>> events_;  // one that only this list holds is free for reuse
  std::size_t next_event_ = 0;
  PendingTimeline step_;
  bool spans_wanted_ = true;
  std::function<void(const Span&)> observer_;
  std::array<std::optional<std::size_t>, 2> open_;  // the entry of each stream's track that has not ended
};

}  // namespace lockstep
