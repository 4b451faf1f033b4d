// The cases of the autoencoder's operations.
#include <cmath>
#include <numbers>

#include "kernels/attention/attention.hpp"
#include "kernels/cases/workbench.hpp"
#include "kernels/synthetic/waves.hpp"

namespace lockstep::cases {
namespace {

// One sequence at a time, with the whole matrix of weights.
Values attention_reference(const PackedIndex& index, const Values& in) {
  const Index width = in.at("queries").cols();
  const double scale = 1 / std::sqrt(static_cast<double>(width));
  Reals features(index.tokens, 2 * width);
  Reals log_sums(index.tokens, 1);
  Reals d_queries = in.at("dy").leftCols(width);
  Reals d_memory(index.tokens, width);
  features.leftCols(width) = in.at("queries");

  for (int slot = 0; slot < index.sequences; ++slot) {
    const int length = index.lengths[slot];
    const auto gather = [&](const Reals& tokens) {
      Reals steps(length, width);
      for (int step = 0; step < length; ++step) steps.row(step) = tokens.row(index.row(slot, step)).tail(width);
      return steps;
    };
    const Reals queries = gather(in.at("queries"));
    const Reals memory = gather(in.at("memory"));
    const Reals d_context = gather(in.at("dy"));
    Reals weights = (scale * product(queries, memory.transpose())).array().exp();
    Reals d_scores = product(d_context, memory.transpose());
    for (int step = 0; step < length; ++step) {
      const double sum = weights.row(step).sum();
      log_sums(index.row(slot, step)) = std::log(sum);
      weights.row(step) /= sum;
      const double mean = weights.row(step).dot(d_scores.row(step));
      d_scores.row(step) = scale * weights.row(step).array() * (d_scores.row(step).array() - mean);
    }

    const Reals context = product(weights, memory);
    const Reals to_queries = product(d_scores, memory);
    const Reals to_memory = product(d_scores.transpose(), queries) + product(weights.transpose(), d_context);
    for (int step = 0; step < length; ++step) {
      const int row = index.row(slot, step);
      features.row(row).tail(width) = context.row(step);
      d_queries.row(row) += to_queries.row(step);
      d_memory.row(row) = to_memory.row(step);
    }
  }
  return {{"y", features}, {"log_sums", log_sums}, {"d_queries", d_queries}, {"d_memory", d_memory}};
}

void build_attention(Workbench& bench) {
  const PackedIndex index = bench.layout().host;
  const Index width = bench.sizes().directions * bench.sizes().hidden;
  const DType dtype = bench.operand();
  // Scores this far apart make the weights uneven, as they are after training.
  const Attention forward{bench.layout(), bench.input("queries", dtype, index.tokens, width, -2, 2),
                          bench.input("memory", dtype, index.tokens, width, -2, 2), bench.result("y", 2 * width),
                          bench.result("log_sums", DType::f32, index.tokens, 1)};
  const AttentionBackward backward{forward, bench.input("dy", 2 * width), bench.result("d_queries", width),
                                   bench.result("d_memory", width)};
  double flops = 0;
  for (int slot = 0; slot < index.sequences; ++slot) {
    flops += 4 * static_cast<double>(width) * index.lengths[slot] * index.lengths[slot];
  }
  bench.add_stage("forward", forward, {}, flops);
  bench.add_stage("backward", backward, {}, 2 * flops);
  bench.reference = [index](const Values& in) { return attention_reference(index, in); };
  bench.tolerance += rounding_of(dtype);  // the weights and d_scores are rounded between two products
}

void build_waves(Workbench& bench) {
  const PackedIndex index = bench.layout().host;
  const Index cols = bench.sizes().inputs;
  const RandomKey key(bench.sizes().seed, RandomUse::data);
  const WaveBatch op{bench.layout(), key, bench.result("inputs", cols),
                     bench.result("targets", DType::f32, index.tokens, cols)};
  bench.add_stage("", op, {op.inputs, op.targets});
  bench.reference = [=](const Values& /*inputs*/) {
    Reals values(index.tokens, cols);
    for_each_token(index, [&](int row, TokenPlace at) {
      const RandomKey sample = key.child(index.ids[at.slot]);
      for (std::uint32_t col = 0; col < cols; ++col) {
        const std::uint32_t wave = col % WaveBatch::kWaves;
        const double phase = 2 * std::numbers::pi * sample.uniform(2 * wave + 1) + col;
        const double angle = (0.1 + 0.5 * sample.uniform(2 * wave)) * at.step + phase;
        values(row, col) = 1.349 * std::sin(angle) + 0.52 * sample.child(at.step).symmetric(col);
      }
    });
    return Values{{"inputs", values}, {"targets", values}};
  };
  // An angle in fp32 is less exact the larger it is.
  bench.tolerance += 1e-7 * static_cast<double>(index.steps + cols);
}

}  // namespace

std::vector<Operation> attention_operations() {
  return {{"attention", "each step attends to its own sequence", SizedBy::hidden, build_attention},
          {"waves", "a batch of the autoencoder's built-in workload", SizedBy::linear, build_waves}};
}

}  // namespace lockstep::cases
