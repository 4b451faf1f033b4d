#include <cmath>

#include "engine/bench/stopwatch.hpp"
#include "engine/doctor/measure.hpp"
#include "engine/doctor/system_files.hpp"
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
  for (GpuReadings& gpu : rank.gpus) {
    gpu.condition = nvml.condition(gpu.card.pci_address);
    try {
      std::unique_ptr<Device> device = open_cuda_device(gpu.ordinal);
      measure_gpu(gpu, *device, nvml);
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
}

}  // namespace lockstep::doctor
