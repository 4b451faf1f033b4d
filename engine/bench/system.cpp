#include "engine/bench/system.hpp"

#include <algorithm>

#include "engine/bench/allreduce.hpp"
#include "kernels/convert/convert.hpp"

namespace lockstep::bench {
namespace {

constexpr Index kKibibyte = 1024;

std::vector<Row> time_allocator(const SystemRig& rig, Index bytes) {
  constexpr int kCalls = 20;
  Device& device = rig.platform.device();
  const char* driver = device.info().kind == DeviceKind::cuda ? "cudaMalloc" : "malloc";
  CachingAllocator cache(device, device.memory());
  const auto time = [&](const char* version, const Action& allocate_and_free) {
    const Action many = [&] {
      for (int call = 0; call < kCalls; ++call) allocate_and_free();
    };
    return Row{.version = version, .stage = "get + free", .timing = rig.stopwatch.on_host(many, kCalls)};
  };
  std::vector rows{time("caching", [&] { cache.allocate(bytes, rig.platform.compute()); }), time(driver, [&] {
                     std::byte* memory = device.memory().allocate(bytes);
                     if (memory == nullptr) throw InputError("--bytes does not fit the device's memory");
                     device.memory().release(memory);
                   })};
  compare_with_library(rows, driver);
  return rows;
}

std::vector<Row> time_launches(const SystemRig& rig, Index /*bytes*/) {
  constexpr int kCalls = 200;
  Stream& stream = rig.platform.compute();
  const Tensor value = rig.platform.context().tensor(DType::f32, 1, 1);
  stream.zero(value.view().data, sizeof(float));
  const auto time = [&](const char* stage, bool wait_for_each, bool wait_at_end) {
    const Action launches = [&] {
      for (int call = 0; call < kCalls; ++call) {
        launch(Convert{.from = value, .to = value}, stream);
        if (wait_for_each) stream.synchronize();
      }
      if (wait_at_end) stream.synchronize();
    };
    return Row{.stage = stage, .timing = rig.stopwatch.on_host(launches, kCalls)};
  };
  return {time("queue", false, false), time("queue + run", false, true), time("round trip", true, true)};
}

std::vector<Row> time_copies(const SystemRig& rig, Index bytes) {
  if (rig.platform.device().info().kind != DeviceKind::cuda) return {{.skipped = "needs a GPU"}};
  Stream& stream = rig.platform.compute();
  const Buffer on_device = rig.platform.context().buffer(bytes);
  const Buffer pinned = rig.platform.pinned_memory().allocate_for_host(bytes);
  std::vector<std::byte> pageable(bytes);
  std::vector<std::byte> pattern(bytes);
  for (Index i = 0; i < bytes; ++i) pattern[i] = static_cast<std::byte>(i % 251);

  std::vector<Row> rows;
  for (const std::span<std::byte> host : {pinned.bytes(), std::span(pageable)}) {
    const auto copy = [&](void* to, const void* from) -> Action {
      return [=, &stream] {
        stream.copy(to, from, bytes);
        stream.synchronize();
      };
    };
    const Action up = copy(on_device.data(), host.data());
    const Action down = copy(host.data(), on_device.data());
    std::ranges::copy(pattern, host.begin());
    up();
    std::ranges::fill(host, std::byte{0});
    down();
    if (!std::ranges::equal(host, pattern)) throw std::runtime_error("a copy to the GPU and back changed the data");

    for (const auto& [stage, action] : {std::pair{"to GPU", up}, {"to host", down}}) {
      const Timing timing = rig.stopwatch.on_host(action);
      rows.push_back({.version = host.data() == pinned.data() ? "pinned" : "pageable",
                      .stage = stage,
                      .timing = timing,
                      .gb_per_s = static_cast<double>(bytes) / timing.median_us / 1e3});
    }
  }
  return rows;
}

}  // namespace

std::vector<SystemBenchmark> system_benchmarks() {
  const std::vector<Index> three{4 * kKibibyte, kKibibyte * kKibibyte, 64 * kKibibyte * kKibibyte};
  std::vector<Index> messages;
  for (Index bytes = 4 * kKibibyte; bytes <= three.back(); bytes *= 4) messages.push_back(bytes);
  return {{"allocator", "the caching allocator beside the driver's", three, false, time_allocator},
          {"launch", "the cost of starting a kernel that does next to nothing", {}, false, time_launches},
          {"copy", "between host and GPU, from pinned and from pageable memory", three, false, time_copies},
          {"allreduce", "the gradient exchange and a handwritten ring by message size, under mpirun", messages, true,
           time_allreduces}};
}

}  // namespace lockstep::bench
