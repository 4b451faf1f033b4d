#pragma once

#include "engine/train/platform.hpp"

namespace lockstep::bench {

using Action = std::function<void()>;

struct Timing {
  double median_us = 0;
  double p10_us = 0;
  double p90_us = 0;
  int repeats = 0;
};

Timing summarize(const std::vector<double>& microseconds);

// How often something is timed, after one round to warm up: `most` times, or fewer once the budget is spent.
struct Rounds {
  int fewest = 3;
  int most = 50;
  double budget_ms = 500;
};

// Times `action` by the host's clock, and gives the time of one of the `calls` that it makes.
Timing time_on_host(Stream& stream, Rounds rounds, const Action& action, int calls = 1);

// Times a kernel that does next to nothing. The host waits for the stream after each launch, after the last, or never.
enum class Wait { never, at_end, for_each };
Timing time_empty_kernel(Stream& stream, Rounds rounds, std::byte* one_float, Wait wait, int calls);

// Times a copy to its end.
Timing time_copy(Stream& stream, Rounds rounds, void* to, const void* from, std::size_t bytes);

class Stopwatch {
 public:
  // It runs `repeats` rounds, or else the default Rounds.
  Stopwatch(Platform& platform, std::optional<int> repeats);

  // Times each of the stages, which run in order, with events on the compute stream. On a GPU each round starts with
  // an emptied L2 cache; that also gives the host a head start, so one short kernel is timed without its launch.
  std::vector<Timing> on_device(const std::vector<Action>& stages);
  Timing on_host(const Action& action, int calls = 1) const {
    return time_on_host(platform_.compute(), rounds(), action, calls);
  }
  Platform& platform() const { return platform_; }
  std::optional<int> repeats() const { return repeats_; }
  Rounds rounds() const { return repeats_ ? Rounds{*repeats_, *repeats_} : Rounds{}; }

 private:
  Platform& platform_;
  std::optional<int> repeats_;
  Buffer cache_filler_;
};

// What this device was measured to reach at best.
struct Ceilings {
  double tflops = 0;
  double gb_per_s = 0;
};

// Times a large copy and a large matrix product, on random data.
Ceilings measure_ceilings(Platform& platform);

}  // namespace lockstep::bench
