// The cases of the losses.
#include <algorithm>
#include <cmath>

#include "kernels/cases/workbench.hpp"
#include "kernels/loss/regression.hpp"

namespace lockstep::cases {
namespace {

LossPass make_pass(Workbench& bench, Matrix outputs, ConstMatrix targets, float scale) {
  // The gradient of a mean underflows in fp16, so a step takes it in fp32, and rounds it only once it is scaled.
  const DType gradient_type = bench.operand() == DType::f16 ? DType::f32 : bench.operand();
  return {outputs, targets, scale, bench.result("loss", DType::f32, 1, 1, true).at<float>(),
          bench.result("d_outputs", gradient_type, outputs.rows, outputs.cols)};
}

template <class Op>
void build_loss(Workbench& bench, Matrix outputs, Matrix targets, double (*reference)(Reals&, const Reals&)) {
  const Op op{make_pass(bench, outputs, targets, 1 / static_cast<float>(targets.size()))};
  bench.add_stage("", op, {op.outputs, op.targets, op.d_outputs});
  bench.reference = [reference](const Values& in) {
    Reals gradient = in.at("outputs");
    const double loss = reference(gradient, in.at("targets"));
    return Values{{"loss", Reals::Constant(1, 1, loss)}, {"d_outputs", gradient}};
  };
}

void build_mean_squared_error(Workbench& bench) {
  const Index cols = bench.sizes().outputs;
  build_loss<MeanSquaredError>(bench, bench.input("outputs", DType::f32, bench.tokens(), cols),
                               bench.input("targets", DType::f32, bench.tokens(), cols), reference_squared_error);
}

// exp overflows in fp32 at 89, so these logits also check that the largest is taken off first. With one class there
// would be nothing to check.
Matrix large_logits(Workbench& bench) {
  return bench.input("outputs", DType::f32, bench.tokens(), bench.sizes().outputs + 1, 95, 100);
}

void build_cross_entropy(Workbench& bench) {
  const Matrix logits = large_logits(bench);
  build_loss<CrossEntropy>(
      bench, logits, bench.input("targets", DType::i32, bench.tokens(), 1, 0, static_cast<double>(logits.cols) - 0.01),
      reference_cross_entropy);
}

// About a quarter of the targets are missing, but never the first.
bool is_missing(RandomKey key, Index target) { return target > 0 && key.child(target).below(4) == 0; }

void build_masked_cross_entropy(Workbench& bench) {
  const Matrix logits = large_logits(bench);
  const RandomKey key(bench.sizes().seed, RandomUse::data);
  std::vector<int> labels(logits.rows, -1);
  std::vector<Index> known;
  for (Index row = 0; row < logits.rows; ++row) {
    if (is_missing(key, row)) continue;
    labels[row] = static_cast<int>(key.child(row).child(0).below(logits.cols));
    known.push_back(row);
  }
  const ConstMatrix targets{reinterpret_cast<const std::byte*>(bench.constant(labels)), DType::i32, logits.rows, 1};
  CrossEntropy op{make_pass(bench, logits, targets, 1)};
  op.count = bench.constant(std::vector{std::ssize(known)});
  bench.add_stage("", op, {op.outputs, op.targets, op.d_outputs});
  bench.reference = [known, labels](const Values& in) {
    const Reals& all = in.at("outputs");
    Reals kept(known.size(), all.cols());
    Reals kept_labels(known.size(), 1);
    for (Index at = 0; at < kept.rows(); ++at) {
      kept.row(at) = all.row(known[at]);
      kept_labels(at) = labels[known[at]];
    }
    const double loss = reference_cross_entropy(kept, kept_labels);
    Reals gradient = Reals::Zero(all.rows(), all.cols());
    for (Index at = 0; at < kept.rows(); ++at) gradient.row(known[at]) = kept.row(at);
    return Values{{"loss", Reals::Constant(1, 1, loss)}, {"d_outputs", gradient}};
  };
}

// The loss of one output, and its slope.
std::pair<double, double> reference_term(LossKind kind, double error, double quantile) {
  if (kind == LossKind::mae) return {std::abs(error), std::copysign(1, error)};
  if (kind == LossKind::quantile)
    return {std::max(-quantile * error, (1 - quantile) * error), (error > 0 ? 1 : 0) - quantile};
  if (kind != LossKind::huber) return {error * error, 2 * error};
  const double clipped = std::clamp(error, -1.0, 1.0);
  return {clipped * (error - clipped / 2), clipped};
}

void build_regression_loss(Workbench& bench) {
  const auto kind = static_cast<LossKind>(std::ranges::find(kLossNames, bench.spec().version) - kLossNames.begin());
  const std::vector<float> quantiles = kind == LossKind::quantile ? std::vector{0.1F, 0.5F, 0.8F} : std::vector{0.5F};
  const Index each = std::ssize(quantiles);
  const Index rows = bench.tokens();
  const Index values = bench.sizes().outputs;
  const Index weights = kind == LossKind::nse ? 2 - values % 2 : 0;
  const Index cols = values + weights;

  // The targets keep away from the outputs, because finite differences cannot cross a kink.
  const RandomKey key(bench.sizes().seed, RandomUse::data);
  std::vector<float> targets(rows * cols);
  Index known = 0;
  for (Index at = 0; at < rows * cols; ++at) {
    const float draw = key.uniform(static_cast<std::uint32_t>(at));
    targets[at] = at % cols >= values   ? 0.5F + draw
                  : is_missing(key, at) ? NAN
                                        : 3 * draw + (draw < 0.5F ? -2.6F : -0.4F);
    known += at % cols < values && !is_missing(key, at) ? 1 : 0;
  }
  RegressionLoss op{make_pass(bench, bench.input("outputs", DType::f32, rows, values * each),
                              {reinterpret_cast<const std::byte*>(bench.constant(targets)), DType::f32, rows, cols}, 1),
                    kind, static_cast<int>(each)};
  op.count = bench.constant(std::vector{known});
  std::ranges::copy(quantiles, op.quantiles.begin());
  bench.add_stage("", op, {op.outputs, op.targets, op.d_outputs});
  bench.reference = [=](const Values& in) {
    Reals gradient = Reals::Zero(rows, values * each);
    double loss = 0;
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < values * each; ++col) {
        const float target = targets[row * cols + col / each];
        if (std::isnan(target)) continue;
        const double weight =
            (weights > 0 ? targets[row * cols + values + col % weights] : 1) / static_cast<double>(known * each);
        const auto [term, slope] = reference_term(kind, in.at("outputs")(row, col) - target, quantiles[col % each]);
        loss += weight * term;
        gradient(row, col) = weight * slope;
      }
    }
    return Values{{"loss", Reals::Constant(1, 1, loss)}, {"d_outputs", gradient}};
  };
}

}  // namespace

double reference_squared_error(Reals& outputs, const Reals& targets) {
  const Reals error = outputs - targets;
  outputs = 2 * error / static_cast<double>(error.size());
  return error.squaredNorm() / static_cast<double>(error.size());
}

double reference_cross_entropy(Reals& outputs, const Reals& labels) {
  outputs = outputs.array().exp();
  double loss = 0;
  for (Index row = 0; row < outputs.rows(); ++row) {
    outputs.row(row) /= outputs.row(row).sum();
    double& of_label = outputs(row, static_cast<Index>(labels(row)));
    loss -= std::log(of_label);
    of_label -= 1;
  }
  outputs /= static_cast<double>(outputs.rows());
  return loss / static_cast<double>(outputs.rows());
}

std::vector<Operation> loss_operations() {
  return {
      {"mse", "mean squared error with its gradient", SizedBy::outputs, build_mean_squared_error},
      {"regression-loss",
       "a regression's loss where some targets are missing",
       SizedBy::outputs,
       build_regression_loss,
       {kLossNames.begin(), kLossNames.end()}},
      {"cross-entropy", "softmax and cross-entropy with the gradient", SizedBy::outputs, build_cross_entropy},
      {"masked-cross-entropy", "the same where some labels are missing", SizedBy::outputs, build_masked_cross_entropy}};
}

}  // namespace lockstep::cases
