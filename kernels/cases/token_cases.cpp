// The cases of operations that work on one row for each token.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cases/workbench.hpp"
#include "kernels/dropout/dropout.hpp"
#include "kernels/gather/gather.hpp"
#include "kernels/gemm/linear.hpp"
#include "kernels/pool/pool.hpp"
#include "kernels/synthetic/synthetic.hpp"

namespace lockstep::cases {
namespace {

void build_linear(Workbench& bench) {
  const Sizes& sizes = bench.sizes();
  const Precision precision = bench.spec().precision;
  const LinearForward forward{bench.input("x", sizes.inputs),
                              bench.input("weight", bench.operand(), sizes.outputs, sizes.inputs),
                              bench.input("bias", DType::f32, 1, sizes.outputs),
                              bench.result("y", DType::f32, bench.tokens(), sizes.outputs), precision};
  const LinearBackward backward{forward.x,
                                forward.weight,
                                bench.input("dy", sizes.outputs),
                                bench.result("d_x", sizes.inputs),
                                bench.result("d_weight", DType::f32, sizes.outputs, sizes.inputs, sizes.accumulate),
                                bench.result("d_bias", DType::f32, 1, sizes.outputs, sizes.accumulate),
                                sizes.accumulate,
                                precision};
  const auto flops = static_cast<double>(2 * bench.tokens() * sizes.inputs * sizes.outputs);
  bench.add_stage("forward", forward, {}, flops);
  bench.add_stage("backward", backward, {}, 2 * flops);
  bench.reference = [](const Values& in) {
    return Values{{"y", product(in.at("x"), in.at("weight").transpose()).rowwise() + in.at("bias").row(0)},
                  {"d_x", product(in.at("dy"), in.at("weight"))},
                  {"d_weight", product(in.at("dy").transpose(), in.at("x"))},
                  {"d_bias", in.at("dy").colwise().sum()}};
  };
  if (precision == Precision::tf32) bench.tolerance = 2e-3;
}

void build_pool(Workbench& bench) {
  const PackedIndex index = bench.layout().host;
  const Pooling pooling = bench.spec().version == "mean" ? Pooling::mean : Pooling::last;
  const Index hidden = bench.sizes().hidden;
  const Index cols = bench.sizes().directions * hidden;
  const Pool forward{pooling, bench.layout(), hidden, bench.input("x", cols),
                     bench.result("y", bench.operand(), index.sequences, cols)};
  const PoolBackward backward{pooling, bench.layout(), hidden,
                              bench.input("dy", bench.operand(), index.sequences, cols), bench.result("d_x", cols)};
  const ConstMatrix read = pooling == Pooling::mean ? forward.steps : ConstMatrix(forward.pooled);
  bench.add_stage("forward", forward, {read, forward.pooled});
  bench.add_stage("backward", backward, {backward.d_pooled, backward.d_steps});
  bench.reference = [=](const Values& in) {
    Reals y = Reals::Zero(index.sequences, cols);
    Reals d_x(index.tokens, cols);
    for_each_token(index, [&](int row, TokenPlace at) {
      const int length = index.lengths[at.slot];
      Reals weights = Reals::Constant(1, cols, 1.0 / length);
      if (pooling == Pooling::last) {
        weights.leftCols(hidden).setConstant(at.step == length - 1 ? 1 : 0);
        weights.rightCols(cols - hidden).setConstant(at.step == 0 ? 1 : 0);
      }
      y.row(at.slot) += weights.cwiseProduct(in.at("x").row(row));
      d_x.row(row) = weights.cwiseProduct(in.at("dy").row(at.slot));
    });
    return Values{{"y", y}, {"d_x", d_x}};
  };
}

void build_dropout(Workbench& bench) {
  constexpr float kRate = 0.25F;
  const PackedIndex index = bench.layout().host;
  const Index cols = bench.sizes().directions * bench.sizes().hidden;
  const RandomKey key(bench.sizes().seed, RandomUse::dropout);
  for (const auto& [name, from, to] : {std::array{"forward", "x", "y"}, {"backward", "dy", "d_x"}}) {
    const Dropout op{bench.layout(), key, kRate, bench.input(from, cols), bench.result(to, cols)};
    bench.add_stage(name, op, {op.from, op.to});
  }
  bench.reference = [=](const Values& in) {
    Reals mask(index.tokens, cols);
    for_each_token(index, [&](int row, TokenPlace at) {
      const RandomKey token = key.child(index.ids[at.slot]).child(at.step);
      for (std::uint32_t col = 0; col < cols; ++col)
        mask(row, col) = token.uniform(col) < kRate ? 0 : 1 / (1.0 - kRate);
    });
    return Values{{"y", mask.cwiseProduct(in.at("x"))}, {"d_x", mask.cwiseProduct(in.at("dy"))}};
  };
}

void build_column_sum(Workbench& bench) {
  const Sizes& sizes = bench.sizes();
  const ColumnSum op{bench.input("x", sizes.outputs),
                     bench.result("sums", DType::f32, 1, sizes.outputs, sizes.accumulate), sizes.accumulate};
  bench.add_stage("", op, {op.values, op.sums});
  bench.reference = [](const Values& in) { return Values{{"sums", in.at("x").colwise().sum()}}; };
}

void build_synthetic(Workbench& bench) {
  const Sizes sizes = bench.sizes();
  const PackedIndex index = bench.layout().host;
  const RandomKey key(sizes.seed, RandomUse::data);
  const SyntheticBatch op{bench.layout(), key, bench.result("inputs", sizes.inputs),
                          bench.result("targets", DType::f32, index.tokens, sizes.outputs)};
  bench.add_stage("", op, {op.inputs, op.targets});
  bench.reference = [=](const Values& /*inputs*/) {
    Reals inputs(index.tokens, sizes.inputs);
    Reals targets(index.tokens, sizes.outputs);
    for_each_token(index, [&](int row, TokenPlace at) {
      const RandomKey token = key.child(index.ids[at.slot]).child(at.step);
      const auto draw = [&](Index col) { return std::sqrt(3.0) * token.symmetric(static_cast<std::uint32_t>(col)); };
      for (Index col = 0; col < sizes.inputs; ++col) inputs(row, col) = draw(col);
      const int before = index.offsets[std::max(at.step - 1, 0)] + at.slot;
      for (Index col = 0; col < sizes.outputs; ++col) {
        const Index source = col % SyntheticBatch::kSourceCols % sizes.inputs;
        const double signal = inputs(row, source) + inputs(before, source);
        targets(row, col) = (col % 2 == 0 ? 0.5 : -0.5) + 0.6 * signal + 0.5 * draw(sizes.inputs + col);
      }
    });
    return Values{{"inputs", inputs}, {"targets", targets}};
  };
}

// The sequences overlap, as windows do, and each has one target.
void build_gather_sequences(Workbench& bench) {
  const Sizes sizes = bench.sizes();
  const PackedIndex index = bench.layout().host;
  const RandomKey key(sizes.seed, RandomUse::shuffle);
  std::vector<Index> first_rows(index.sequences);
  for (int slot = 0; slot < index.sequences; ++slot)
    first_rows[slot] = static_cast<Index>(key.child(slot).below(index.tokens - index.lengths[slot] + 1));
  const Index* const on_device = bench.constant(first_rows);
  const GatherSequences op{bench.layout(),
                           {bench.input("table", sizes.inputs), on_device, true, bench.result("inputs", sizes.inputs)},
                           {bench.input("target_table", DType::f32, index.tokens, sizes.outputs), on_device, false,
                            bench.result("targets", DType::f32, index.sequences, sizes.outputs)}};
  bench.add_stage("", op, {op.inputs.to, op.inputs.to, op.targets.to, op.targets.to});
  bench.reference = [=](const Values& in) {
    Reals inputs(index.tokens, sizes.inputs);
    Reals targets(index.sequences, sizes.outputs);
    for_each_token(index, [&](int row, TokenPlace at) {
      inputs.row(row) = in.at("table").row(first_rows[at.slot] + at.step);
      targets.row(at.slot) = in.at("target_table").row(first_rows[at.slot]);
    });
    return Values{{"inputs", inputs}, {"targets", targets}};
  };
}

}  // namespace

void for_each_token(const PackedIndex& index, const std::function<void(int row, TokenPlace)>& visit) {
  for (int slot = 0; slot < index.sequences; ++slot) {
    for (int step = 0; step < index.lengths[slot]; ++step) visit(index.offsets[step] + slot, TokenPlace{slot, step});
  }
}

std::vector<Operation> token_operations() {
  return {{"linear", "a linear layer, on cuBLASLt or Eigen", SizedBy::linear, build_linear},
          {"pool", "steps to one row a sequence", SizedBy::hidden, build_pool, {"mean", "last"}},
          {"dropout", "dropout with a mask that is never stored", SizedBy::hidden, build_dropout},
          {"column-sum", "a bias's gradient", SizedBy::outputs, build_column_sum},
          {"synthetic", "a batch of the built-in workload", SizedBy::linear, build_synthetic},
          {"gather", "a batch of sequences from a table that is kept on the device", SizedBy::linear,
           build_gather_sequences}};
}

}  // namespace lockstep::cases
