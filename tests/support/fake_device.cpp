#include "tests/support/fake_device.hpp"

#include <cstring>
#include <optional>

#include "kernels/runtime/errors.hpp"

namespace lockstep::testing {
namespace {

struct FakeEvent final : Event {
  bool done() const override { return reached_ms->has_value(); }
  double ms_since(const Event& earlier) const override {
    return reached_ms->value() - static_cast<const FakeEvent&>(earlier).reached_ms->value();
  }

  std::shared_ptr<std::optional<double>> reached_ms = std::make_shared<std::optional<double>>(0);
};

}  // namespace

const DeviceInfo& FakeStream::device() const { return device_.info(); }

void FakeStream::record(Event& event) {
  if (has_failed) throw std::runtime_error("the device has failed");
  const auto reached = static_cast<FakeEvent&>(event).reached_ms = std::make_shared<std::optional<double>>();
  call([this, reached] { *reached = device_.clock_ms; });
}

void FakeStream::wait(const Event& event) {
  queue_.emplace_back([reached = static_cast<const FakeEvent&>(event).reached_ms] { return reached->has_value(); });
}

void FakeStream::copy(void* to, const void* from, std::size_t bytes) {
  call([=] { std::memcpy(to, from, bytes); });
}

void FakeStream::zero(void* to, std::size_t bytes) {
  call([=] { std::memset(to, 0, bytes); });
}

void FakeStream::call(std::function<void()> work) {
  queue_.emplace_back([work = std::move(work)] {
    work();
    return true;
  });
}

void FakeStream::synchronize() { require(run(), "a synchronised stream does not wait for ever"); }

bool FakeStream::run() {
  while (!queue_.empty() && queue_.front()()) queue_.pop_front();
  return queue_.empty();
}

void FakeStream::take(double ms) {
  call([this, ms] { device_.clock_ms += ms; });
}

std::byte* FakeMemory::allocate(std::size_t bytes) {
  if (bytes > capacity - used()) return nullptr;
  auto segment = std::make_unique_for_overwrite<std::byte[]>(bytes);
  std::byte* const address = segment.get();
  segments_[address] = {std::move(segment), bytes};
  return address;
}

void FakeMemory::release(std::byte* memory) noexcept { segments_.erase(memory); }

std::size_t FakeMemory::used() const {
  std::size_t bytes = 0;
  for (const auto& segment : segments_) bytes += segment.second.second;
  return bytes;
}

std::unique_ptr<Event> FakeDevice::make_event(EventUse /*use*/) {
  ++events_made;
  return std::make_unique<FakeEvent>();
}

}  // namespace lockstep::testing
