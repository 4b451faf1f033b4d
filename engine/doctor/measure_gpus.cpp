#include <algorithm>
#include <cmath>
#include <future>
#include <thread>

#include "engine/bench/stopwatch.hpp"
#include "engine/doctor/measure.hpp"
#include "engine/doctor/system_files.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/runtime/build_config.hpp"

namespace lockstep::doctor {
namespace {

constexpr std::size_t kCopyBytes = 32 * kMebibyte;
constexpr bench::Rounds kRounds{.most = 15, .budget_ms = 100};

// A Platform serves one GPU and the doctor visits all of them, so it takes memory straight from each driver.
OwnedMemory allocate_from(MemorySource& source) {
  OwnedMemory memory(source.allocate(kCopyBytes), {&source});
  if (!memory) throw std::runtime_error("there is no room for a buffer of 32 MiB");
  return memory;
}

double copy_rate(Stream& stream, std::byte* to, const std::byte* from) {
  return kCopyBytes / bench::time_copy(stream, kRounds, to, from, kCopyBytes).median_us / 1e3;
}

// An idle GPU has a low clock and is never throttled, so it is read while matrix products keep it busy. The operands
// vary, since zeros draw little power.
GpuCondition condition_under_load(Device& device, const GpuCard& card, const Nvml& nvml) {
  constexpr Index kSide = 2048;
  constexpr int kProductsInFlight = 16;
  constexpr double kLoadMs = 600;
  std::vector<float> values(kSide * kSide);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 1009) / 1009 - 0.5F;
  const OwnedMemory memory = allocate_from(device.memory());
  const Matrix both{memory.get(), DType::f32, 2 * kSide, kSide};
  const Matrix operand = both.row_range(0, kSide);
  const Gemm product{.a = operand,
                     .b = operand,
                     .c = both.row_range(kSide, kSide),
                     .precision = device.info().supports(Precision::tf32) ? Precision::tf32 : Precision::fp32};
  const std::unique_ptr<Stream> stream = device.make_stream(StreamRole::compute);
  stream->copy(operand.data, values.data(), operand.bytes());
  launch(product, *stream);  // the first loads cuBLAS's kernel
  stream->synchronize();

  // NVML can take longer to answer than a round of products takes, so the rounds go on while it is asked.
  std::future<GpuCondition> condition = std::async(std::launch::async, [&] {
    std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(kLoadMs));
    return nvml.condition(card.pci_address);
  });
  while (condition.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    for (int i = 0; i < kProductsInFlight; ++i) launch(product, *stream);
    stream->synchronize();
  }
  return condition.get();
}

void measure_gpu(GpuReadings& gpu, Device& device, const Nvml& nvml) {
  const OwnedMemory on_gpu = allocate_from(device.memory());
  const OwnedMemory pinned = allocate_from(device.pinned_memory());
  std::vector<std::byte> pageable(kCopyBytes);
  const std::unique_ptr<Stream> stream = device.make_stream(StreamRole::copy);
  stream->zero(on_gpu.get(), kCopyBytes);
  for (const auto& [rates, host] : {std::pair{&gpu.pageable, pageable.data()}, {&gpu.pinned, pinned.get()}}) {
    rates->to_host = copy_rate(*stream, host, on_gpu.get());
    rates->to_gpu = copy_rate(*stream, on_gpu.get(), host);
  }

  // An idle link drops to a slower generation, so it is read while a tenth of a second of copies is in flight.
  const double copies = std::ceil(*gpu.pinned.to_gpu * 1e8 / kCopyBytes);
  for (int i = 0; i < copies; ++i) stream->copy(on_gpu.get(), pinned.get(), kCopyBytes);
  gpu.link = read_pcie_files("/", gpu.card.pci_address, nvml.pcie_link(gpu.card.pci_address));
  stream->synchronize();

  constexpr int kLaunches = 100;
  gpu.launch_us = time_empty_kernel(*stream, kRounds, on_gpu.get(), bench::Wait::never, kLaunches).median_us;
  gpu.round_trip_us = time_empty_kernel(*stream, kRounds, on_gpu.get(), bench::Wait::for_each, kLaunches).median_us;
}

}  // namespace

double measure_copy_between(Device& from, Device& to) {
  to.attach_thread();
  const OwnedMemory target = allocate_from(to.memory());
  from.attach_thread();
  const OwnedMemory source = allocate_from(from.memory());
  return copy_rate(*from.make_stream(StreamRole::copy), target.get(), source.get());
}

void measure_gpus(RankReadings& rank, const Nvml& nvml) {
  std::vector<std::pair<int, std::unique_ptr<Device>>> working;
  std::vector<int> opened;
  for (GpuReadings& gpu : rank.gpus) {
    gpu.condition = nvml.condition(gpu.card.pci_address);
    try {
      std::unique_ptr<Device> device = open_cuda_device(gpu.ordinal);
      opened.push_back(gpu.ordinal);
      measure_gpu(gpu, *device, nvml);
      gpu.under_load = condition_under_load(*device, gpu.card, nvml);
      working.emplace_back(gpu.ordinal, std::move(device));
    } catch (const std::runtime_error& error) {
      gpu.failure = error.what();
    }
  }
  for (auto from = working.begin(); from != working.end(); ++from) {
    for (auto to = from + 1; to != working.end(); ++to) {
      PeerReadings& peers = rank.peers.emplace_back(PeerReadings{from->first, to->first});
      try {
        if constexpr (kCudaBuilt)
          peers.direct = enable_peer_access(peers.to, peers.from) && enable_peer_access(peers.from, peers.to);
        peers.gb_per_s = measure_copy_between(*from->second, *to->second);
      } catch (const std::runtime_error&) {
        continue;  // it stays unknown
      }
    }
  }
  working.clear();
  if constexpr (kCudaBuilt) {
    for (GpuReadings& gpu : rank.gpus) {
      try {
        if (std::ranges::count(opened, gpu.ordinal) > 0) leave_gpu(gpu.ordinal);
      } catch (const std::runtime_error& error) {
        if (gpu.failure.empty()) gpu.failure = error.what();
      }
    }
  }
}

}  // namespace lockstep::doctor
