// Measurements that are too many or too small to start a trainer for each.
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "apps/cases/lab/lab.hpp"
#include "engine/bench/stopwatch.hpp"
#include "engine/data/prepare/sequence_data.hpp"
#include "engine/io/plural.hpp"
#include "engine/train/session.hpp"
#include "models/attention.hpp"

namespace lockstep::classic {
namespace {

// The steps are train_attention's with --lengths full, a fresh batch included.
double attention_step_ms(Platform& platform, const bench::Stopwatch& stopwatch, const AttentionOptions& options,
                         int batch) {
  constexpr double kRoundMs = 8;  // long enough for the host to get ahead of a GPU, as it does in training
  constexpr double kMostInARound = 32;
  DataOptions workload{.built_in = model_kind("attention").built_in, .batch = batch};
  workload.built_in.lengths = LengthPattern::full;
  SequenceData data = built_in_waves(workload);
  Model model(define_model(options), data.shape(), platform.build_target());
  model.initialize(0);
  Session session(platform, model, *data.train);
  const auto train = [&](int steps) {
    for (int step = 0; step < steps; ++step) session.step();
    platform.compute().synchronize();
  };

  train(1);
  const Clock::time_point start = Clock::now();
  train(1);
  const auto steps = static_cast<int>(std::clamp(kRoundMs / ms_between(start, Clock::now()), 1.0, kMostInARound));
  return stopwatch.on_host([&] { train(steps); }, steps).median_us / 1e3;
}

}  // namespace

std::vector<double> MachineLab::time_staged_copies(const std::vector<Index>& bytes) {
  progress_("    timing copies\n");
  Platform platform(world_, {.placement = {.device = conditions.device, .threads = 1}, .knows_fp16 = true});
  const bench::Stopwatch stopwatch(platform, std::nullopt);
  Stream& stream = platform.compute();
  std::vector<double> times;
  for (const Index size : bytes) {
    const Buffer from = platform.context().buffer(size);
    const Buffer to = platform.context().buffer(size);
    const Buffer staged = platform.pinned_memory().allocate_for_host(size);
    stream.zero(from.data(), size);
    const auto copy = [&] {
      stream.copy(staged.data(), from.data(), size);
      stream.copy(to.data(), staged.data(), size);
      stream.synchronize();
    };
    times.push_back(stopwatch.on_host(copy).median_us / 1e3);
  }
  return times;
}

StepGrid MachineLab::time_attention(const AttentionSweep& sweep) {
  constexpr int kRounds = 3;
  constexpr double kLongestStepMs = 100;
  progress_(fmt::format("    sweeping batch and width on the {}\n",
                        sweep.device == DeviceKind::cpu ? "CPU, " + counted(sweep.threads, "thread")
                        : sweep.kernel                  ? fmt::format("GPU, {}", name_of(*sweep.kernel))
                                                        : "GPU, fastest kernel"));
  Platform platform(world_, {.placement = {.device = sweep.device, .threads = sweep.threads}, .knows_fp16 = true});
  const bench::Stopwatch stopwatch(platform, kRounds);
  StepGrid grid;
  for (const Index width : sweep.widths) {
    std::vector<double>& row = grid.emplace_back();
    for (const int batch : sweep.batches) {
      if (!row.empty() && row.back() > kLongestStepMs) break;
      row.push_back(attention_step_ms(platform, stopwatch, {width, sweep.kernel}, batch));
    }
    row.resize(sweep.batches.size(), std::numeric_limits<double>::quiet_NaN());
  }
  return grid;
}

}  // namespace lockstep::classic
