#include "comm/transport/checked_sum.hpp"

#include <fmt/format.h>

#include "comm/world/deadline.hpp"
#include "comm/world/watchdog.hpp"

namespace lockstep {
namespace {

constexpr Index kCheckedValues = 20'011;  // a prime, so that no piece or shard comes out even

// Whole numbers, which add exactly. They differ by place, rank and round, so misplaced or stale data shows.
float checked_value(Index place, int rank, int round) {
  return static_cast<float>((place * (2 * rank + 1) + Index{97} * round + rank) % 1021);
}

}  // namespace

void require_right_sums(const World& world, Transport& transport, Device& device, double timeout_seconds) {
  OwnedMemory memory(nullptr, {&device.memory()});
  std::unique_ptr<Event> ended;
  std::unique_ptr<Stream> stream;
  std::vector<float> values(kCheckedValues);
  world.agree([&] {
    memory.reset(device.memory().allocate(values.size() * sizeof(float)));
    if (!memory) throw std::runtime_error("no device memory is left");
    ended = device.make_event(EventUse::ordering);
    stream = device.make_stream(StreamRole::exchange);
  });

  const Matrix row{memory.get(), DType::f32, 1, kCheckedValues};
  for (const int round : {0, 1}) {
    world.or_abort([&] {
      const WaitingForRanks waiting(world.watchdog(), kSecondsToConnect);  // NCCL connects on first use
      for (Index i = 0; i < row.cols; ++i) values[i] = checked_value(i, world.rank(), round);
      stream->copy(row.data, values.data(), row.bytes());
      if (round == 0) {
        transport.all_reduce(row, *stream);
      } else {
        transport.reduce_scatter(row, *stream);
        transport.all_gather(row, *stream);
      }
      stream->record(*ended);
      const auto done = [&] {
        transport.check();
        return ended->done();
      };
      poll_until(done, timeout_seconds + kSecondsToConnect + kWatchdogsLeadSeconds, "a transport's first sum");
      stream->copy(values.data(), row.data, row.bytes());
      stream->synchronize();
    });
    world.agree([&] {
      for (Index i = 0; i < row.cols; ++i) {
        float sum = 0;
        for (int rank = 0; rank < world.size(); ++rank) sum += checked_value(i, rank, round);
        if (values[i] == sum) continue;
        throw std::runtime_error(fmt::format("its {} delivered wrong data: element {} of a test sum is {}, not {}",
                                             round == 0 ? "allreduce" : "reduce-scatter or all-gather", i, values[i],
                                             sum));
      }
    });
  }
}

}  // namespace lockstep
