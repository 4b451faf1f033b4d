// A device whose streams only queue, and run when the test says so. With it the rules of ordering between streams can
// be checked without a GPU, and in the worst order on purpose.
#pragma once

#include <deque>
#include <limits>
#include <map>
#include <vector>

#include "kernels/runtime/device.hpp"

namespace lockstep::testing {

class FakeDevice;

class FakeStream final : public Stream {
 public:
  explicit FakeStream(FakeDevice& device) : device_(device) {}

  const DeviceInfo& device() const override;
  void record(Event& event) override;
  void wait(const Event& event) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void zero(void* to, std::size_t bytes) override;
  void call(std::function<void()> work) override;
  void check() override {}
  void synchronize() override;

  // Runs until the queue is empty or waits for an event. Returns whether it is empty.
  bool run();
  // Queues work that takes this long on the device's clock.
  void take(double ms);

  bool has_failed = false;  // it then records no event

 private:
  FakeDevice& device_;
  std::deque<std::function<bool()>> queue_;  // false: not yet
};

class FakeMemory final : public MemorySource {
 public:
  std::byte* allocate(std::size_t bytes) override;
  void release(std::byte* memory) noexcept override;
  std::size_t used() const;

  std::size_t capacity = std::numeric_limits<std::size_t>::max();

 private:
  std::map<std::byte*, std::pair<std::unique_ptr<std::byte[]>, std::size_t>> segments_;
};

class FakeDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<Stream> make_stream(StreamRole /*role*/) override { return std::make_unique<FakeStream>(*this); }
  std::unique_ptr<Event> make_event(EventUse use) override;
  FakeMemory& memory() override { return memory_; }
  FakeMemory& pinned_memory() override { return memory_; }

  double clock_ms = 0;
  int events_made = 0;

 private:
  DeviceInfo info_{.multiprocessors = 1};
  FakeMemory memory_;
};

}  // namespace lockstep::testing
