#pragma once

#include "engine/bench/row.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::bench {

using Action = std::function<void()>;

Timing summarize(std::vector<double> microseconds);

// Repeats after a warm-up: `repeats` times, or by default for about half a second, from 3 to 50 times.
class Stopwatch {
 public:
  Stopwatch(Platform& platform, std::optional<int> repeats);

  // Times each of the stages, which run in order, with events on the compute stream. On a GPU each round starts with
  // an emptied L2 cache; that also gives the host a head start, so one short kernel is timed without its launch.
  std::vector<Timing> on_device(const std::vector<Action>& stages);
  // By the host's clock, for one of the `calls` that the action makes.
  Timing on_host(const Action& action, int calls = 1) const;

 private:
  void repeat(const std::function<void(bool keep)>& round) const;

  Platform& platform_;
  std::optional<int> repeats_;
  Buffer cache_filler_;
};

// A large copy and a large matrix product, on random data.
Ceilings measure_ceilings(Platform& platform);

}  // namespace lockstep::bench
