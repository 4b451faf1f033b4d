// The cases of operations that work on the flat row of all parameters.
#include <algorithm>
#include <cmath>

#include "kernels/cases/workbench.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/low_rank/low_rank.hpp"
#include "kernels/optimizer/loss_scale.hpp"
#include "kernels/optimizer/optimizer.hpp"
#include "kernels/reduce/reduce.hpp"

namespace lockstep::cases {
namespace {

// Large, so that a wrong term cannot hide below the rounding of the weights.
constexpr double kLearningRate = 0.25;
constexpr double kWeightDecay = 0.125;
constexpr double kMaxNorm = 0.5;
constexpr Index kAdamStep = 3;

// As PyTorch's documentation writes the three optimizers.
Values reference_update(const std::string& kind, const Values& in) {
  Values results = in;
  Reals& weights = results.at("weights");
  Reals gradients = in.at("gradients") * std::min(1.0, kMaxNorm / (std::sqrt(in.at("squared_norm")(0)) + 1e-6));
  if (kind == "adamw") {
    weights -= kLearningRate * kWeightDecay * weights;
  } else {
    gradients += kWeightDecay * weights;
  }
  weights -= kLearningRate * (kind == "sgd" ? gradients : reference_adam(results, gradients, kAdamStep));
  results["rounded"] = weights;
  return results;
}

void build_convert(Workbench& bench) {
  const Sizes& sizes = bench.sizes();
  const Convert narrow{bench.input("wide", DType::f32, 1, sizes.parameters),
                       bench.result("narrowed", DType::bf16, 1, sizes.parameters)};
  const Convert widen{bench.input("narrow", DType::bf16, 1, sizes.parameters),
                      bench.result("widened", DType::f32, 1, sizes.parameters, sizes.accumulate), sizes.accumulate};
  bench.add_stage("to bf16", narrow, {narrow.from, narrow.to});
  bench.add_stage("to fp32", widen, {widen.from, widen.to});
  bench.reference = [](const Values& in) { return Values{{"narrowed", in.at("wide")}, {"widened", in.at("narrow")}}; };
}

void build_sum_of_squares(Workbench& bench) {
  const SumOfSquares op{bench.input("x", DType::f32, 1, bench.sizes().parameters),
                        bench.result("total", DType::f32, 1, 1).at<float>()};
  bench.add_stage("", op, {op.values});
  bench.reference = [](const Values& in) { return Values{{"total", Reals::Constant(1, 1, in.at("x").squaredNorm())}}; };
}

void build_loss_scale(Workbench& bench) {
  static constexpr float kScale = 384;
  const Index count = bench.sizes().parameters;
  const LossScale* state = bench.constant(std::vector{LossScale{.progress = {.scale = kScale}}});
  const Matrix gradients = bench.input("gradients", DType::f32, 1, count);
  const Rescale multiply{gradients, bench.result("multiplied", bench.operand(), 1, count), state};
  const Rescale divide{gradients, bench.result("divided", DType::f32, 1, count), state, true,
                       bench.result("norm", DType::f32, 1, 1).at<float>()};
  const RollBack undo{gradients, bench.result("undone", DType::f32, 1, count), bench.constant(std::vector{INFINITY})};
  bench.add_stage("multiply", multiply, {multiply.from, multiply.to});
  bench.add_stage("divide", divide, {divide.from, divide.to});
  bench.add_stage("undo", undo, {undo.before, undo.values});
  bench.reference = [](const Values& in) {
    const Reals& values = in.at("gradients");
    return Values{{"multiplied", values * kScale},
                  {"divided", values / kScale},
                  {"norm", Reals::Constant(1, 1, (values / kScale).squaredNorm())},
                  {"undone", values}};
  };
}

void build_optimizer(Workbench& bench) {
  const Index count = bench.sizes().parameters;
  const std::string kind = bench.spec().version;
  const WeightUpdate update{
      .weights = bench.updated("weights", count),
      .gradients = bench.input("gradients", DType::f32, 1, count),
      .rounded_weights = bench.operand() != DType::f32 ? bench.result("rounded", bench.operand(), 1, count) : Matrix{},
      .clipping = {bench.input("squared_norm", DType::f32, 1, 1, 1, 2).at<float>(), kMaxNorm},
      .learning_rate = kLearningRate,
      .weight_decay = kWeightDecay};
  // What is updated moves twice: it is read and written.
  const double bytes = bytes_of({update.weights, update.weights, update.gradients, update.rounded_weights});
  if (kind == "sgd") {
    bench.add_stage("", SgdStep{update}, {}).bytes = bytes;
  } else {
    const AdamStep op{update, bench.updated("mean", count, -0.1, 0.1), bench.updated("mean_square", count, 1e-4, 1e-3),
                      kind == "adamw", kAdamStep};
    bench.add_stage("", op, {op.mean, op.mean, op.mean_square, op.mean_square}).bytes += bytes;
  }
  bench.reference = [kind](const Values& in) { return reference_update(kind, in); };
}

// The gradient becomes the projection of M = gradient + error on the span of M Q, and the error becomes the rest.
Values reference_powersgd(const Values& in, Index rows, Index cols) {
  const Reals whole = Reals(in.at("gradient") + in.at("error")).reshaped<Eigen::RowMajor>(rows, cols);
  Reals p = product(in.at("q").reshaped<Eigen::RowMajor>(in.at("q").size() / cols, cols), whole.transpose());
  for (Index i = 0; i < p.rows(); ++i) {
    for (Index j = 0; j < i; ++j) p.row(i) -= p.row(i).dot(p.row(j)) * p.row(j);
    p.row(i).normalize();
  }
  const Reals q = product(p, whole);
  const Reals sent = product(p.transpose(), q);
  const auto as_row = [](const Reals& matrix) -> Reals {
    return Eigen::Map<const Reals>(matrix.data(), 1, matrix.size());
  };
  return {{"gradient", as_row(sent)}, {"error", as_row(whole - sent)}, {"q", as_row(q)}};
}

// The matrix is as large as the weights of one LSTM layer.
void build_powersgd(Workbench& bench) {
  constexpr int kUsualRank = 8;
  const Sizes& sizes = bench.sizes();
  const auto rows = static_cast<int>(Index{4} * sizes.directions * sizes.hidden);
  const auto cols = static_cast<int>(sizes.inputs + sizes.hidden);
  const int rank = std::min({kUsualRank, rows / 2, cols / 2});
  const Matrix gradient = bench.updated("gradient", Index{rows} * cols);
  const auto factor = [&](int length) {
    return reinterpret_cast<float*>(bench.scratch(sizeof(float) * rank * length).data());
  };
  LowRankStep step{.rank = rank, .count = 1};
  step.matrices[0] = {
      rows,         cols,         gradient.at<float>(), bench.updated("error", gradient.cols).at<float>(),
      factor(rows), factor(cols), factor(cols),         bench.updated("q", Index{rank} * cols).at<float>()};
  bench.add_stage("project", step, {gradient, gradient, gradient});
  step.stage = LowRankStage::factorize;
  bench.add_stage("factorize", step, {gradient});
  step.stage = LowRankStage::reconstruct;
  bench.add_stage("reconstruct", step, {gradient, gradient, gradient});
  bench.reference = [rows, cols](const Values& in) { return reference_powersgd(in, rows, cols); };
}

}  // namespace

Reals reference_adam(Values& state, const Reals& gradients, Index update) {
  auto mean = state.at("mean").array();
  auto square = state.at("mean_square").array();
  mean = 0.9 * mean + 0.1 * gradients.array();
  square = 0.999 * square + 0.001 * gradients.array().square();
  return mean / (1 - std::pow(0.9, update)) / ((square / (1 - std::pow(0.999, update))).sqrt() + 1e-8);
}

std::vector<Operation> parameter_operations() {
  const std::vector<std::string> optimizers{"sgd", "adam", "adamw"};
  return {{"convert", "fp32 to bf16 and back", SizedBy::parameters, build_convert},
          {"norm", "the gradient's norm, for clipping", SizedBy::parameters, build_sum_of_squares},
          {"loss-scale", "scaling gradients, and undoing a skipped step", SizedBy::parameters, build_loss_scale},
          {"optimizer", "one update, with clipping and decay", SizedBy::parameters, build_optimizer, optimizers},
          {"powersgd", "compressing one layer's gradient to rank 8", SizedBy::lstm, build_powersgd}};
}

}  // namespace lockstep::cases
