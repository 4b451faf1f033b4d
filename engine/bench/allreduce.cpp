#include <algorithm>
#include <limits>

#include "comm/transport/ring_allreduce.hpp"
#include "engine/bench/benchmarks.hpp"

namespace lockstep::bench {
namespace {

constexpr const char* kLibrary = "MPI_Allreduce";

// Sums the values over the ranks, and returns the microseconds that it took. The ranks start together, since a
// transport's time includes its wait for the last of them.
using TimedSum = std::function<double(std::span<float> values)>;

Row measure(const World& world, std::optional<int> repeats, Index count, Row row, const TimedSum& sum) {
  const int ranks = world.size();
  std::vector<float> values(count);
  const auto once = [&] {
    for (Index i = 0; i < count; ++i) values[i] = static_cast<float>((world.rank() + 1) * (i % 251));
    return sum(values);
  };
  once();
  for (Index i = 0; i < count; ++i) {
    const Index expected = i % 251 * ranks * (ranks + 1) / 2;
    if (values[i] != static_cast<float>(expected)) throw std::runtime_error(row.version + " gave a wrong sum");
  }

  constexpr int kRepeats = 10;  // fixed, because every rank must do the same number
  std::vector<double> samples(repeats.value_or(kRepeats));
  std::ranges::generate(samples, once);
  world.sum(samples);
  for (double& sample : samples) sample /= ranks;
  row.timing = summarize(samples);
  const double algorithm = static_cast<double>(count * sizeof(float)) / row.timing.median_us / 1e3;
  row.gb_per_s = algorithm;
  row.bus_gb_per_s = algorithm * 2 * (ranks - 1) / ranks;
  return row;
}

Row time_host_sum(const Stopwatch& stopwatch, Index count, const char* version,
                  const std::function<void(std::span<float>)>& sum) {
  Row row{.version = version, .stage = "host"};
  if (count > std::numeric_limits<int>::max()) {
    row.skipped = "MPI counts values in 31 bits";
    return row;
  }
  return measure(stopwatch.platform().world(), stopwatch.repeats(), count, row, [&](std::span<float> values) {
    stopwatch.platform().world().barrier();
    const Clock::time_point start = Clock::now();
    sum(values);
    return 1000 * ms_between(start, Clock::now());
  });
}

}  // namespace

Row time_exchange(Platform& platform, Index bytes, std::optional<int> repeats) {
  const Index count = ceil_div(bytes, sizeof(float));
  Stream& stream = platform.exchange();
  const Tensor on_device(platform.memory(), stream, DType::f32, 1, count);
  const auto begin = platform.device().make_event(EventUse::timing);
  const auto end = platform.device().make_event(EventUse::timing);
  return measure(platform.world(), repeats, count, {.version = platform.transport()->name()},
                 [&](std::span<float> values) {
                   stream.copy(on_device.view().data, values.data(), values.size_bytes());
                   stream.synchronize();
                   platform.world().barrier();
                   stream.record(*begin);
                   platform.transport()->all_reduce(on_device, stream);
                   stream.record(*end);
                   platform.wait([&] { return end->done(); }, "an allreduce");
                   stream.copy(values.data(), on_device.view().data, values.size_bytes());
                   stream.synchronize();
                   return 1000 * end->ms_since(*begin);
                 });
}

std::vector<Row> time_allreduces(const Stopwatch& stopwatch, Index bytes) {
  const World& world = stopwatch.platform().world();
  const Index count = ceil_div(bytes, sizeof(float));
  RingAllreduce ring(world, PlacementOptions().timeout_seconds);
  const auto by_library = [&](std::span<float> values) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(count), MPI_FLOAT, MPI_SUM, world.native()),
              "in an allreduce");
  };
  std::vector rows{time_exchange(stopwatch.platform(), bytes, stopwatch.repeats()),
                   time_host_sum(stopwatch, count, kLibrary, by_library),
                   time_host_sum(stopwatch, count, "ring", [&](std::span<float> values) { ring.sum(values); })};
  compare_with_library(rows, kLibrary);
  return rows;
}

}  // namespace lockstep::bench
