#include "comm/exchange/watched_transport.hpp"

#include <fmt/format.h>

namespace lockstep {

WatchedTransport::WatchedTransport(Transport& inner, Device& device, Watchdog* watchdog)
    : inner_(inner), device_(device), watchdog_(watchdog) {
  for (Sum& each : sums_) each = {{}, device.make_event(EventUse::ordering), device.make_event(EventUse::ordering)};
  if (watchdog != nullptr) watchdog->set_probe([this] { return position(); });
}

WatchedTransport::~WatchedTransport() {
  if (watchdog_ != nullptr) watchdog_->set_probe(nullptr);
}

void WatchedTransport::begin_step(Index step) {
  const std::lock_guard lock(mutex_);
  next_ = {step, 0};
}

void WatchedTransport::end_bucket() {
  const std::lock_guard lock(mutex_);
  if (++next_.bucket == buckets_) next_ = {next_.step + 1, 0};
}

void WatchedTransport::watch(void (Transport::*collective)(Matrix, Stream&), Matrix values, Stream& stream) {
  const WaitingForRanks waiting(watchdog_);  // NCCL connects on first use, and blocks while it does
  Sum& sum = sums_.at(queued_ % sums_.size());
  stream.record(*sum.reached);
  const Clock::time_point called = Clock::now();
  (inner_.*collective)(values, stream);
  if (spans_ != nullptr) spans_->add_host_span(Activity::exchange, called);
  stream.record(*sum.left);

  const std::lock_guard lock(mutex_);
  sum.place = next_;
  ++queued_;
}

ExchangePosition WatchedTransport::position() const {
  const std::lock_guard lock(mutex_);
  Place place = next_;
  bool waiting = false;
  try {
    device_.attach_thread();
    for (std::size_t back = 1; back <= std::min(queued_, kRemembered); ++back) {
      const Sum& sum = sums_.at((queued_ - back) % sums_.size());
      if (sum.left->done()) break;
      place = sum.place;
      waiting = sum.reached->done();
    }
  } catch (const std::exception&) {
    // The device has failed, or the events belong to a graph. What the host queued last is then the best guess.
  }
  return {fmt::format("step {}, bucket {} of {}", place.step, place.bucket, buckets_), waiting};
}

}  // namespace lockstep
