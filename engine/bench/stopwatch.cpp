#include "engine/bench/stopwatch.hpp"

#include <algorithm>

#include "engine/profile/step_times.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep::bench {
namespace {

bool is_gpu(const Platform& platform) { return platform.device().info().kind == DeviceKind::cuda; }

// Zeros would flatter: a GPU draws less power on them, and clocks higher.
Tensor random_matrix(const Context& context, DType dtype, Index rows, Index cols) {
  std::vector<float> values(rows * cols);
  for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = RandomKey().child(rows).symmetric(i);
  const Tensor wide = context.tensor(DType::f32, rows, cols);
  Tensor matrix = context.tensor(dtype, rows, cols);
  context.stream.copy(wide.view().data, values.data(), wide.view().bytes());
  launch(Convert{.from = wide, .to = matrix}, context.stream);
  context.stream.synchronize();
  return matrix;
}

}  // namespace

Timing summarize(std::vector<double> microseconds) {
  std::ranges::sort(microseconds);
  return {quantile(microseconds, 0.5), quantile(microseconds, 0.1), quantile(microseconds, 0.9),
          static_cast<int>(microseconds.size())};
}

Stopwatch::Stopwatch(Platform& platform, std::optional<int> repeats)
    : platform_(platform),
      repeats_(repeats),
      cache_filler_(platform.context().buffer(is_gpu(platform) ? 256 * kMebibyte : 0)) {}

void Stopwatch::repeat(const std::function<void(bool)>& round) const {
  constexpr int kFewest = 3;
  constexpr int kMost = 50;
  constexpr double kBudgetMs = 500;
  round(false);
  const Clock::time_point start = Clock::now();
  for (int done = 0; done < repeats_.value_or(kMost); ++done) {
    if (!repeats_ && done >= kFewest && ms_between(start, Clock::now()) > kBudgetMs) break;
    round(true);
  }
}

std::vector<Timing> Stopwatch::on_device(const std::vector<Action>& stages) {
  Stream& stream = platform_.compute();
  std::vector<std::unique_ptr<Event>> marks(stages.size() + 1);
  for (auto& mark : marks) mark = platform_.device().make_event(EventUse::timing);

  std::vector<std::vector<double>> samples(stages.size());
  repeat([&](bool keep) {
    stream.zero(cache_filler_.data(), cache_filler_.bytes().size());
    stream.record(*marks.front());
    for (std::size_t i = 0; i < stages.size(); ++i) {
      stages[i]();
      stream.record(*marks[i + 1]);
    }
    stream.synchronize();
    for (std::size_t i = 0; keep && i < stages.size(); ++i)
      samples[i].push_back(1000 * marks[i + 1]->ms_since(*marks[i]));
  });

  std::vector<Timing> timings;
  std::ranges::transform(samples, std::back_inserter(timings), summarize);
  return timings;
}

Timing Stopwatch::on_host(const Action& action, int calls) const {
  std::vector<double> samples;
  repeat([&](bool keep) {
    const Clock::time_point start = Clock::now();
    action();
    if (keep) samples.push_back(1000 * ms_between(start, Clock::now()) / calls);
    platform_.compute().synchronize();
  });
  return summarize(samples);
}

Ceilings measure_ceilings(Platform& platform) {
  const Context context = platform.context();
  const Index side = is_gpu(platform) ? 4096 : 1024;
  const Tensor operand = random_matrix(context, operand_type(platform.precision()), side, side);
  const Tensor product = context.tensor(operand.view().dtype, side, side);
  const Gemm multiply{.a = operand, .b = operand, .transpose_b = true, .c = product, .precision = platform.precision()};

  const Tensor from = random_matrix(context, DType::f32, 1, Index{1} << (is_gpu(platform) ? 26 : 25));
  const Tensor to = context.tensor(DType::f32, 1, from.view().cols);
  const Action copy = [&] {
    if (is_gpu(platform)) return context.stream.copy(to.view().data, from.view().data, from.view().bytes());
    launch(Convert{.from = from, .to = to}, context.stream);  // on all threads, which memcpy is not
  };

  Stopwatch stopwatch(platform, std::nullopt);
  const double multiply_us = stopwatch.on_device({[&] { launch(multiply, context.stream); }}).front().median_us;
  const double copy_us = stopwatch.on_device({copy}).front().median_us;
  return {.tflops = static_cast<double>(2 * side * side * side) / multiply_us / 1e6,
          .gb_per_s = static_cast<double>(2 * from.view().bytes()) / copy_us / 1e3};
}

}  // namespace lockstep::bench
