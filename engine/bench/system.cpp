#include <algorithm>

#include "engine/bench/benchmarks.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep::bench {
namespace {

constexpr Index kKibibyte = 1024;

std::vector<Row> time_allocator(const Stopwatch& stopwatch, Index bytes) {
  constexpr int kCalls = 20;
  Device& device = stopwatch.platform().device();
  const char* driver = device.info().kind == DeviceKind::cuda ? "cudaMalloc" : "malloc";
  CachingAllocator cache(device, device.memory());
  const auto time = [&](const char* version, const Action& allocate_and_free) {
    const Action many = [&] {
      for (int call = 0; call < kCalls; ++call) allocate_and_free();
    };
    return Row{.version = version, .stage = "get + free", .timing = stopwatch.on_host(many, kCalls)};
  };
  const Action from_driver = [&] {
    const OwnedMemory memory(device.memory().allocate(bytes), {&device.memory()});
    if (!memory) throw InputError(fmt::format("{} does not fit the device's memory", setting::kBytes));
  };
  std::vector rows{time("caching", [&] { cache.allocate(bytes, stopwatch.platform().compute()); }),
                   time(driver, from_driver)};
  compare_with_library(rows, driver);
  return rows;
}

std::vector<Row> time_launches(const Stopwatch& stopwatch, Index /*bytes*/) {
  constexpr int kCalls = 200;
  const Buffer value = stopwatch.platform().context().buffer(sizeof(float));
  const auto time = [&](const char* stage, Wait wait) {
    return Row{
        .stage = stage,
        .timing = time_empty_kernel(stopwatch.platform().compute(), stopwatch.rounds(), value.data(), wait, kCalls)};
  };
  return {time("queue", Wait::never), time("queue + run", Wait::at_end), time("round trip", Wait::for_each)};
}

std::vector<Row> time_copies(const Stopwatch& stopwatch, Index bytes) {
  if (stopwatch.platform().device().info().kind != DeviceKind::cuda) return {{.skipped = "needs a GPU"}};
  Stream& stream = stopwatch.platform().compute();
  const Buffer on_device = stopwatch.platform().context().buffer(bytes);
  const Buffer pinned = stopwatch.platform().pinned_memory().allocate_for_host(bytes);
  std::vector<std::byte> pageable(bytes);
  std::vector<std::byte> pattern(bytes);
  for (Index i = 0; i < bytes; ++i) pattern[i] = static_cast<std::byte>(i % 251);

  std::vector<Row> rows;
  for (const std::span<std::byte> host : {pinned.bytes(), std::span(pageable)}) {
    const auto time = [&](const char* stage, std::byte* to, const std::byte* from) {
      const Timing timing = time_copy(stream, stopwatch.rounds(), to, from, bytes);
      rows.push_back({.version = host.data() == pinned.data() ? "pinned" : "pageable",
                      .stage = stage,
                      .timing = timing,
                      .gb_per_s = static_cast<double>(bytes) / timing.median_us / 1e3});
    };
    std::ranges::copy(pattern, host.begin());
    time("to GPU", on_device.data(), host.data());
    std::ranges::fill(host, std::byte{0});
    time("to host", host.data(), on_device.data());
    if (!std::ranges::equal(host, pattern)) throw std::runtime_error("a copy to the GPU and back changed the data");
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
           time_allreduces},
          {"collectives", "every transport's allreduce, reduce-scatter and all-gather, under mpirun", messages, true,
           time_collectives, true}};
}

}  // namespace lockstep::bench
