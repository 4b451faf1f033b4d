#pragma once

#include "comm/placement/placement.hpp"
#include "engine/data/feed/loader.hpp"
#include "engine/layers/builder.hpp"

namespace lockstep {

struct PlatformOptions {
  PlacementOptions placement;
  std::optional<Precision> precision;  // by default the first of bf16, fp16 and fp32 that every rank has
  bool knows_fp16 = false;             // all of the program's layers do; otherwise the default leaves fp16 out
  std::optional<double> memory_limit_mib;
  std::function<decltype(make_allocator<CachingAllocator>)> new_allocator = make_allocator<CachingAllocator>;
  std::function<void()> on_connected = [] {};  // its time counts as connecting the ranks
  int micro_batch = 0;  // its samples on all ranks together, if that is known; it guides the choice of kernels
  std::optional<double> resident_mib;  // the most data to keep on the device; by default, what the steps leave
};

// When the stages of a Platform's start-up ended.
struct PlatformTimes {
  Clock::time_point began = Clock::now();
  Clock::time_point device_opened;
  Clock::time_point connected;
  Clock::time_point ready;
};

// What one rank trains with: its device, streams, memory and link to the other ranks. It outlives all that use it.
class Platform : public Immovable {
 public:
  // Communicates. Options that the hardware cannot serve are a SharedFailure.
  Platform(const World& world, const PlatformOptions& options);
  ~Platform() override;

  const World& world() const { return world_; }
  Device& device() const { return *placement_.device; }
  Transport* transport() const { return placement_.transport.get(); }
  Precision precision() const { return precision_; }
  const std::vector<std::string>& notes() const { return placement_.notes; }
  const std::optional<Rehearsal>& rehearsal() const { return rehearsal_; }
  const GpuSharing& sharing() const { return placement_.sharing; }
  const PlatformTimes& times() const { return times_; }
  // Infinite on one rank.
  double timeout_seconds() const { return timeout_seconds_; }

  Stream& compute() const { return *compute_; }
  Stream& exchange() const { return *exchange_; }
  SpanRecorder& spans() { return spans_; }
  CachingAllocator& memory() { return *memory_; }
  CachingAllocator& pinned_memory() { return *pinned_memory_; }
  ResidentTables& tables() { return tables_; }

  Context context() { return {.stream = *compute_, .memory = *memory_, .spans = spans_}; }
  BuildTarget build_target() { return {context(), precision_, kernel_limits(), own_micro_batch_}; }
  // This rank's share of the steps from 0 up to `steps`.
  LoaderPlan loader_plan(Index steps, int micro_batches) const;
  Loader loader(SampleSource& source, const LoaderPlan& plan);
  // The part of the device that a kernel may plan to fill. It is the same on every rank, even if their GPUs differ.
  DeviceInfo kernel_limits() const;
  // Polls until `done`, watching for a failed link or a lost rank.
  void wait(const std::function<bool()>& done, const std::string& waiting_for) const;

 private:
  AllocatorOptions allocator_options(const char* name, std::optional<double> limit_mib = {});
  ResidenceOptions residence_options(const PlatformOptions& options) const;

  const World& world_;
  PlatformTimes times_;
  std::optional<Rehearsal> rehearsal_;
  int own_micro_batch_;
  double timeout_seconds_;
  Placement placement_;
  Precision precision_;
  std::unique_ptr<Stream> compute_;
  std::unique_ptr<Stream> copy_;
  std::unique_ptr<Stream> exchange_;
  SpanRecorder spans_;
  std::unique_ptr<CachingAllocator> memory_;
  std::unique_ptr<CachingAllocator> pinned_memory_;
  ResidentTables tables_;
};

}  // namespace lockstep
