#include <algorithm>
#include <limits>

#include "comm/transport/ring_allreduce.hpp"
#include "engine/bench/benchmarks.hpp"

namespace lockstep::bench {
namespace {

constexpr const char* kLibrary = "MPI_Allreduce";

enum class Collective { allreduce, reduce_scatter, all_gather };

// Runs a collective on the values, and returns the microseconds that it took. The ranks start together, since a
// transport's time includes its wait for the last of them.
using TimedCollective = std::function<double(std::span<float> values)>;

float given_value(int rank, Index place) { return static_cast<float>((rank + 1) * (place % 251)); }

bool is_right(Collective collective, std::span<float> values, const World& world) {
  const Matrix row{reinterpret_cast<std::byte*>(values.data()), DType::f32, 1, std::ssize(values)};
  const int ranks = world.size();
  for (int owner = 0; owner < ranks; ++owner) {
    if (collective == Collective::reduce_scatter && owner != world.rank()) continue;
    const Matrix shard = shard_of(row, owner, ranks);
    // The sum over the ranks is what one rank with this number would have given.
    const int as_if_from = collective == Collective::all_gather ? owner : ranks * (ranks + 1) / 2 - 1;
    for (Index first = first_column(shard, row), i = first; i < first + shard.cols; ++i) {
      if (values[i] != given_value(as_if_from, i)) return false;
    }
  }
  return true;
}

Row measure(const World& world, std::optional<int> repeats, Index count, Row row, Collective collective,
            const TimedCollective& run) {
  const int ranks = world.size();
  std::vector<float> values(count);
  const auto once = [&] {
    for (Index i = 0; i < count; ++i) values[i] = given_value(world.rank(), i);
    return run(values);
  };
  once();
  if (!is_right(collective, values, world)) throw std::runtime_error(row.version + " gave a wrong result");

  constexpr int kRepeats = 10;  // fixed, because every rank must do the same number
  std::vector<double> samples(repeats.value_or(kRepeats));
  std::ranges::generate(samples, once);
  world.sum(samples);
  for (double& sample : samples) sample /= ranks;
  row.timing = summarize(samples);
  const double algorithm = static_cast<double>(count * sizeof(float)) / row.timing.median_us / 1e3;
  row.gb_per_s = algorithm;
  row.bus_gb_per_s = algorithm * (collective == Collective::allreduce ? 2 : 1) * (ranks - 1) / ranks;
  return row;
}

Row time_host_sum(const Stopwatch& stopwatch, Index count, const char* version,
                  const std::function<void(std::span<float>)>& sum) {
  Row row{.version = version, .stage = "host"};
  if (count > std::numeric_limits<int>::max()) {
    row.skipped = "MPI counts values in 31 bits";
    return row;
  }
  return measure(stopwatch.platform().world(), stopwatch.repeats(), count, row, Collective::allreduce,
                 [&](std::span<float> values) {
                   stopwatch.platform().world().barrier();
                   const Clock::time_point start = Clock::now();
                   sum(values);
                   return 1000 * ms_between(start, Clock::now());
                 });
}

Row time_on_transport(Platform& platform, Collective collective, Index bytes, std::optional<int> repeats) {
  Transport& transport = *platform.transport();
  const Index count = ceil_div(bytes, sizeof(float));
  Stream& stream = platform.exchange();
  const Tensor on_device(platform.memory(), stream, DType::f32, 1, count);
  const auto begin = platform.device().make_event(EventUse::timing);
  const auto end = platform.device().make_event(EventUse::timing);
  return measure(platform.world(), repeats, count, {.version = transport.name()}, collective,
                 [&](std::span<float> values) {
                   stream.copy(on_device.view().data, values.data(), values.size_bytes());
                   stream.synchronize();
                   platform.world().barrier();
                   stream.record(*begin);
                   if (collective == Collective::allreduce) transport.all_reduce(on_device, stream);
                   if (collective == Collective::reduce_scatter) transport.reduce_scatter(on_device, stream);
                   if (collective == Collective::all_gather) transport.all_gather(on_device, stream);
                   stream.record(*end);
                   platform.wait([&] { return end->done(); }, "a collective");
                   stream.copy(values.data(), on_device.view().data, values.size_bytes());
                   stream.synchronize();
                   return 1000 * end->ms_since(*begin);
                 });
}

}  // namespace

Row time_exchange(Platform& platform, Index bytes, std::optional<int> repeats) {
  return time_on_transport(platform, Collective::allreduce, bytes, repeats);
}

std::vector<Row> time_collectives(const Stopwatch& stopwatch, Index bytes) {
  std::vector<Row> rows;
  for (const auto& [collective, name] : {std::pair{Collective::allreduce, "allreduce"},
                                         {Collective::reduce_scatter, "reduce-scatter"},
                                         {Collective::all_gather, "all-gather"}}) {
    rows.push_back(time_on_transport(stopwatch.platform(), collective, bytes, stopwatch.repeats()));
    rows.back().stage = name;
  }
  return rows;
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
