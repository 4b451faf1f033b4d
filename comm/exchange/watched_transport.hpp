// Lets the watchdog say at which step and bucket a job is stuck. The host is steps ahead of a GPU, so only the device
// knows: an event before and after each collective shows which one it has reached and not left.
#pragma once

#include <array>

#include "comm/transport/transport.hpp"
#include "comm/world/watchdog.hpp"
#include "kernels/runtime/spans.hpp"

namespace lockstep {

class WatchedTransport final : public Transport {
 public:
  WatchedTransport(Transport& inner, Device& device, Watchdog* watchdog);
  ~WatchedTransport() override;

  void expect(std::size_t buckets) { buckets_ = buckets; }
  // For a transport that blocks the host. Otherwise the account would blame the host for the idle device.
  void record_host_waits_in(SpanRecorder& spans) { spans_ = &spans; }
  // Counted from 1.
  void begin_step(Index step);
  // From any thread.
  ExchangePosition position() const;

  void all_reduce(Matrix values, Stream& stream) override { watch(&Transport::all_reduce, values, stream); }
  void reduce_scatter(Matrix values, Stream& stream) override { watch(&Transport::reduce_scatter, values, stream); }
  void all_gather(Matrix values, Stream& stream) override { watch(&Transport::all_gather, values, stream); }
  void end_bucket() override;
  const char* name() const override { return inner_.name(); }
  std::string library() const override { return inner_.library(); }
  int multiprocessors() const override { return inner_.multiprocessors(); }
  void check() override { inner_.check(); }

 private:
  // The loss counts as part of the bucket that follows it.
  struct Place {
    Index step = 0;
    std::size_t bucket = 0;
  };
  struct Sum {
    Place place;
    std::unique_ptr<Event> reached;
    std::unique_ptr<Event> left;
  };
  static constexpr std::size_t kRemembered = 256;

  void watch(void (Transport::*collective)(Matrix, Stream&), Matrix values, Stream& stream);

  Transport& inner_;
  Device& device_;
  Watchdog* watchdog_;
  SpanRecorder* spans_ = nullptr;
  std::size_t buckets_ = 0;
  mutable std::mutex mutex_;
  std::array<Sum, kRemembered + 1> sums_;  // a ring; the one being queued is not read
  std::size_t queued_ = 0;
  Place next_;
};

}  // namespace lockstep
