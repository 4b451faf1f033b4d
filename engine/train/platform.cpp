#include "engine/train/platform.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "comm/placement/unlike_gpus.hpp"
#include "comm/world/deadline.hpp"
#include "comm/world/watchdog.hpp"
#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {
namespace {

Precision agreed_precision(const World& world, const Placement& placement, const PlatformOptions& options) {
  Precision precision{};
  world.agree([&] { precision = choose_precision(placement.devices, options.precision, options.knows_fp16); });
  return precision;
}

// A rank whose GPU is full fails here. It must not go on alone to close the transport, which all ranks do together.
std::unique_ptr<Stream> agreed_stream(const World& world, Device& device, StreamRole role) {
  std::unique_ptr<Stream> stream;
  world.agree([&] { stream = device.make_stream(role); });
  return stream;
}

std::optional<std::size_t> bytes_in(std::optional<double> mib) {
  return mib ? std::optional(static_cast<std::size_t>(*mib * kMebibyte)) : std::nullopt;
}

Placement timed_placement(const World& world, const PlatformOptions& options, PlatformTimes& times) {
  Placement placement = place_ranks(world, options.placement);
  options.on_connected();
  times.device_opened = placement.device_opened;
  times.connected = Clock::now();
  return placement;
}

}  // namespace

Platform::Platform(const World& world, const PlatformOptions& options)
    : world_(world),
      rehearsal_(options.placement.rehearsal),
      own_micro_batch_(ceil_div(options.micro_batch, rehearsal_ ? rehearsal_->ranks : world.size())),
      timeout_seconds_(world.size() > 1 ? options.placement.timeout_seconds : std::numeric_limits<double>::infinity()),
      placement_(timed_placement(world, options, times_)),
      precision_(agreed_precision(world, placement_, options)),
      compute_(agreed_stream(world, device(), StreamRole::compute)),
      copy_(agreed_stream(world, device(), StreamRole::copy)),
      exchange_(agreed_stream(world, device(), StreamRole::exchange)),
      spans_(device(), *compute_),
      memory_(options.new_allocator(device(), device().memory(),
                                    allocator_options(name_of(device().info().kind), options.memory_limit_mib))),
      pinned_memory_(options.new_allocator(device(), device().pinned_memory(), allocator_options("pinned"))),
      tables_(*memory_, *compute_, residence_options(options)) {
  times_.ready = Clock::now();
}

// The streams finish their work as they are destroyed, and that has to come before its memory goes.
Platform::~Platform() {
  const WaitingForRanks waiting(world_.watchdog());
  exchange_.reset();
  copy_.reset();
  compute_.reset();
  placement_.transport.reset();
}

LoaderPlan Platform::loader_plan(Index steps, int micro_batches) const {
  return {.steps = steps,
          .rank = world_.rank(),
          .ranks = world_.size(),
          .micro_batches = micro_batches,
          .input_type = operand_type(precision_)};
}

Loader Platform::loader(SampleSource& source, const LoaderPlan& plan) {
  return {source, {device(), *memory_, *pinned_memory_, *compute_, *copy_, spans_, tables_}, plan};
}

DeviceInfo Platform::kernel_limits() const {
  std::vector<DeviceInfo> devices = placement_.devices;
  devices.insert(devices.begin(), device().info());
  DeviceInfo limits = common_limits(devices);
  // A persistent kernel starts only when all its blocks fit, so one that filled the GPU could never run beside NCCL.
  if (transport() != nullptr) limits.reserved_in_backward = transport()->multiprocessors();
  return limits;
}

void Platform::wait(const std::function<bool()>& done, const std::string& waiting_for) const {
  const auto done_and_sound = [&] {
    const bool finished = done();
    exchange_->check();
    if (transport() != nullptr) transport()->check();
    return finished;
  };
  poll_until(done_and_sound, timeout_seconds_ + kWatchdogsLeadSeconds, waiting_for);
}

// The loader's thread calls the driver too, but that does not hold up the step, and the recorder is for one thread.
AllocatorOptions Platform::allocator_options(const char* name, std::optional<double> limit_mib) {
  return {.name = name,
          .limit_bytes = bytes_in(limit_mib),
          .on_driver_call = [this, trainer = std::this_thread::get_id()](Clock::time_point since) {
            if (std::this_thread::get_id() == trainer) spans_.add_host_span(Activity::allocator, since);
          }};
}

// Ranks that share a GPU each count on their part of its free memory.
ResidenceOptions Platform::residence_options(const PlatformOptions& options) const {
  const auto spare_bytes = [this, limit = bytes_in(options.memory_limit_mib).value_or(SIZE_MAX)] {
    std::size_t spare = limit - std::min(limit, memory_->statistics().reserved_bytes);
    if constexpr (kCudaBuilt) {
      if (device().info().kind == DeviceKind::cuda)
        spare = std::min(spare, free_gpu_bytes() / std::max(ceil_div(sharing().ranks, std::max(sharing().gpus, 1)), 1));
    }
    return spare;
  };
  // A CPU has the rows already, so it gains nothing by a second copy.
  return {.gathers = device().info().kind == DeviceKind::cuda || options.resident_mib.has_value(),
          .most_bytes = bytes_in(options.resident_mib),
          .spare_bytes = spare_bytes};
}

}  // namespace lockstep
