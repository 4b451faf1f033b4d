#include "engine/bench/stopwatch.hpp"

#include <algorithm>

#include "engine/profile/step_times.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep::bench {
namespace {

bool is_gpu(const Platform& platform) { return platform.device().info().kind == DeviceKind::cuda; }

// Zeros would give too high a rate: a GPU draws less power on them, and clocks higher.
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

void repeat(Rounds rounds, const std::function<void(bool keep)>& round) {
  round(false);
  const Clock::time_point start = Clock::now();
  for (int done = 0; done < rounds.most; ++done) {
    if (done >= rounds.fewest && ms_between(start, Clock::now()) > rounds.budget_ms) break;
    round(true);
  }
}

}  // namespace

Timing summarize(const std::vector<double>& microseconds) {
  return {quantile(microseconds, 0.5), quantile(microseconds, 0.1), quantile(microseconds, 0.9),
          static_cast<int>(microseconds.size())};
}

Timing time_on_host(Stream& stream, Rounds rounds, const Action& action, int calls) {
  std::vector<double> samples;
  repeat(rounds, [&](bool keep) {
    const Clock::time_point start = Clock::now();
    action();
    if (keep) samples.push_back(1000 * ms_between(start, Clock::now()) / calls);
    stream.synchronize();
  });
  return summarize(samples);
}

Timing time_empty_kernel(Stream& stream, Rounds rounds, std::byte* one_float, Wait wait, int calls) {
  const Matrix value{one_float, DType::f32, 1, 1};
  stream.zero(one_float, sizeof(float));
  const Action launches = [&] {
    for (int call = 0; call < calls; ++call) {
      launch(Convert{.from = value, .to = value}, stream);
      if (wait == Wait::for_each) stream.synchronize();
    }
    if (wait == Wait::at_end) stream.synchronize();
  };
  return time_on_host(stream, rounds, launches, calls);
}

Timing time_copy(Stream& stream, Rounds rounds, void* to, const void* from, std::size_t bytes) {
  return time_on_host(stream, rounds, [&] {
    stream.copy(to, from, bytes);
    stream.synchronize();
  });
}

Stopwatch::Stopwatch(Platform& platform, std::optional<int> repeats)
    : platform_(platform),
      repeats_(repeats),
      cache_filler_(platform.context().buffer(is_gpu(platform) ? 256 * kMebibyte : 0)) {}

std::vector<Timing> Stopwatch::on_device(const std::vector<Action>& stages) {
  Stream& stream = platform_.compute();
  std::vector<std::unique_ptr<Event>> marks(stages.size() + 1);
  for (auto& mark : marks) mark = platform_.device().make_event(EventUse::timing);

  std::vector<std::vector<double>> samples(stages.size());
  repeat(rounds(), [&](bool keep) {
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
