// What a CPU and a GPU have in common. Everything above kernels/ is written against these classes alone.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

enum class DeviceKind { cpu, cuda };

constexpr const char* name_of(DeviceKind kind) { return kind == DeviceKind::cpu ? "cpu" : "cuda"; }

struct DeviceInfo {
  DeviceKind kind = DeviceKind::cpu;
  std::string name;
  std::string libraries;       // with their versions
  std::string identity;        // equal on two ranks exactly when they use the same GPU
  int compute_capability = 0;  // 90 for an H100; 0 for a CPU
  int multiprocessors = 0;     // threads, for a CPU
  std::size_t shared_memory_per_block = 0;
  int percent_of_gpu = 100;      // less if MPS gives this process only a part, whose multiprocessors are those above
  int reserved_in_backward = 0;  // multiprocessors that a kernel of the backward pass should leave to the exchange

  bool supports(Precision precision) const {
    return precision == Precision::fp32 || compute_capability >= (precision == Precision::fp16 ? 70 : 80);
  }
};

// A base for objects that own a handle or are referred to by address.
class Immovable {
 public:
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
  virtual ~Immovable() = default;
};

// A point in a stream's work. One that was never recorded counts as done.
class Event : public Immovable {
 public:
  virtual bool done() const = 0;
  // Both events must be done.
  virtual double ms_since(const Event& earlier) const = 0;
};

// A queue of work that runs in order. Different streams run concurrently unless an event orders them.
class Stream : public Immovable {
 public:
  virtual const DeviceInfo& device() const = 0;
  virtual void record(Event& event) = 0;
  // Later work waits for the event's latest record. On a GPU the host does not wait.
  virtual void wait(const Event& event) = 0;
  // Between any two of host and device memory.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void zero(void* to, std::size_t bytes) = 0;
  // Runs host code in stream order. It must not call CUDA. check() rethrows its exceptions.
  virtual void call(std::function<void()> work) = 0;
  // Throws if finished work has failed. Does not wait.
  virtual void check() = 0;
  virtual void synchronize() = 0;
  // Device memory that the stream keeps for its kernels.
  virtual std::size_t workspace_bytes() const { return 0; }
};

// The driver's own allocator: slow, and on a GPU it may wait for all queued work.
class MemorySource : public Immovable {
 public:
  // Returns memory aligned to 256 bytes, or null when there is no room.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void release(std::byte* memory) noexcept = 0;
};

struct ReleaseTo {
  MemorySource* source;
  void operator()(std::byte* memory) const noexcept { source->release(memory); }
};
using OwnedMemory = std::unique_ptr<std::byte, ReleaseTo>;

// Work on a `background` stream gives way to all other work.
enum class StreamRole { compute, copy, exchange, background };

// Events that only order work are cheaper to record than those that time it.
enum class EventUse { ordering, timing };

class Device : public Immovable {
 public:
  virtual const DeviceInfo& info() const = 0;
  virtual std::unique_ptr<Stream> make_stream(StreamRole role) = 0;
  virtual std::unique_ptr<Event> make_event(EventUse use) = 0;
  virtual MemorySource& memory() = 0;
  // Host memory that the device can copy from while it computes.
  virtual MemorySource& pinned_memory() = 0;
  // Every further thread calls this before it uses the device.
  virtual void attach_thread() {}
};

std::unique_ptr<Device> open_cpu_device(int threads);

struct GpuCensus {
  int count = 0;
  std::string why_none;
};

// This is safe to call without a driver, and in a build without CUDA.
GpuCensus count_gpus();
std::unique_ptr<Device> open_cuda_device(int ordinal);

}  // namespace lockstep
