#include "engine/doctor/measure_gpus.hpp"

#include <cmath>

#include "engine/bench/stopwatch.hpp"
#include "engine/doctor/system_files.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/runtime/build_config.hpp"

namespace lockstep::doctor {
namespace {

constexpr std::size_t kCopyBytes = 32 * kMebibyte;

// A Platform serves one GPU, and the doctor visits all, so it takes memory straight from each.
class Allocation : public Immovable {
 public:
  explicit Allocation(MemorySource& source) : source_(source), data_(source.allocate(kCopyBytes)) {
    if (data_ == nullptr) throw std::runtime_error("there is no room for a buffer of 32 MiB");
  }
  ~Allocation() override { source_.release(data_); }
  std::byte* data() const { return data_; }

 private:
  MemorySource& source_;
  std::byte* data_;
};

// After one round to warm up. It keeps to a tenth of a second if three rounds fit in that.
double median_us(Stream& stream, const bench::Action& action) {
  std::vector<double> samples;
  action();
  const Clock::time_point began = Clock::now();
  while (samples.size() < 3 || (samples.size() < 15 && ms_between(began, Clock::now()) < 100)) {
    stream.synchronize();
    const Clock::time_point start = Clock::now();
    action();
    samples.push_back(1e3 * ms_between(start, Clock::now()));
  }
  stream.synchronize();
  return bench::summarize(samples).median_us;
}

double copy_rate(Stream& stream, std::byte* to, const std::byte* from) {
  const double us = median_us(stream, [&] {
    stream.copy(to, from, kCopyBytes);
    stream.synchronize();
  });
  return kCopyBytes / us / 1e3;
}

void measure_launches(GpuReadings& gpu, Stream& stream, std::byte* memory) {
  constexpr int kLaunches = 100;
  const Matrix value{.data = memory, .dtype = DType::f32, .rows = 1, .cols = 1, .stride = 1};
  const auto each_us = [&](bool wait) {
    return median_us(stream,
                     [&] {
                       for (int i = 0; i < kLaunches; ++i) {
                         launch(Convert{.from = value, .to = value}, stream);
                         if (wait) stream.synchronize();
                       }
                     }) /
           kLaunches;
  };
  gpu.launch_us = each_us(false);
  gpu.round_trip_us = each_us(true);
}

void measure_gpu(GpuReadings& gpu, Device& device, const Nvml& nvml) {
  const Allocation on_gpu(device.memory());
  const Allocation pinned(device.pinned_memory());
  std::vector<std::byte> pageable(kCopyBytes);
  const std::unique_ptr<Stream> stream = device.make_stream(StreamRole::copy);
  stream->zero(on_gpu.data(), kCopyBytes);
  for (const auto& [rates, host] : {std::pair{&gpu.pageable, pageable.data()}, {&gpu.pinned, pinned.data()}}) {
    rates->to_host = copy_rate(*stream, host, on_gpu.data());
    rates->to_gpu = copy_rate(*stream, on_gpu.data(), host);
  }

  // An idle link drops to a slower generation, so it is read while a tenth of a second of copies is in flight.
  const double copies = std::ceil(*gpu.pinned.to_gpu * 1e8 / kCopyBytes);
  for (int i = 0; i < copies; ++i) stream->copy(on_gpu.data(), pinned.data(), kCopyBytes);
  gpu.link = read_pcie_files("/", gpu.card.pci_address, nvml.pcie_link(gpu.card.pci_address));
  stream->synchronize();
  measure_launches(gpu, *stream, on_gpu.data());
}

}  // namespace

double measure_copy_between(Device& from, Device& to) {
  to.attach_thread();
  const Allocation target(to.memory());
  from.attach_thread();
  const Allocation source(from.memory());
  return copy_rate(*from.make_stream(StreamRole::copy), target.data(), source.data());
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
