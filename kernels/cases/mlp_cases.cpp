#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/cases/workbench.hpp"
#include "kernels/mlp/fused.hpp"

namespace lockstep::cases {
namespace {

Reals activated(Activation activation, const Reals& x) {
  return x.unaryExpr([activation](double value) {
    if (activation == Activation::none) return value;
    if (activation == Activation::relu) return std::max(value, 0.0);
    return activation == Activation::tanh ? std::tanh(value) : 1 / (1 + std::exp(-value));
  });
}

// This derivative comes from the function's argument, whereas the kernels use its result.
Reals slopes(Activation activation, const Reals& x) {
  return x.unaryExpr([activation](double value) {
    if (activation == Activation::none) return 1.0;
    if (activation == Activation::relu) return value > 0 ? 1.0 : 0.0;
    return 1 / std::pow(activation == Activation::tanh ? std::cosh(value) : 2 * std::cosh(value / 2), 2);
  });
}

void build_activation(Workbench& bench) {
  const Activation activation =
      *std::ranges::find(kActivations, bench.spec().version, [](Activation each) { return name_of(each); });
  const Index cols = bench.sizes().outputs;
  const Activate forward{activation, bench.input("x", DType::f32, bench.tokens(), cols), bench.result("y", cols)};
  const ActivateBackward backward{activation, forward.y, bench.input("dy", cols), bench.result("d_x", cols)};
  bench.add_stage("forward", forward, {forward.x, forward.y});
  bench.add_stage("backward", backward, {backward.y, backward.dy, backward.dx});
  bench.reference = [activation](const Values& in) {
    return Values{{"y", activated(activation, in.at("x"))},
                  {"d_x", slopes(activation, in.at("x")).cwiseProduct(in.at("dy"))}};
  };
  bench.tolerance += rounding_of(bench.operand());  // backward starts from the rounded result
}

double reference_gradient(const FusedMlpShape& shape, Reals& weights, const Reals& inputs, const Reals& targets,
                          Reals& gradients) {
  const auto matrix = [](Reals& flat, int at, int rows, int cols) {
    return Eigen::Map<Reals>(flat.data() + at, rows, cols);
  };
  std::vector<Reals> x{inputs};
  std::vector<Reals> sums;
  for (const FusedLayer& layer : std::span(shape.layers, shape.depth)) {
    sums.emplace_back(
        product(x.back(), matrix(weights, layer.weight_at, layer.outputs, layer.inputs).transpose()).rowwise() +
        matrix(weights, layer.bias_at, 1, layer.outputs).row(0));
    x.push_back(activated(shape.activation, sums.back()));
  }
  Reals dy = sums.back();
  const double loss = shape.labels ? reference_cross_entropy(dy, targets) : reference_squared_error(dy, targets);
  for (int depth = shape.depth - 1; depth >= 0; --depth) {
    const FusedLayer& layer = shape.layers[depth];
    matrix(gradients, layer.weight_at, layer.outputs, layer.inputs) = product(dy.transpose(), x[depth]);
    matrix(gradients, layer.bias_at, 1, layer.outputs) = dy.colwise().sum();
    dy = product(dy, matrix(weights, layer.weight_at, layer.outputs, layer.inputs));
    if (depth > 0) dy = dy.cwiseProduct(slopes(shape.activation, sums[depth - 1]));
  }
  return loss;
}

Values reference_steps(const FusedMlpSteps& op, const std::vector<StagedStep>& steps, const Values& in) {
  Values results = in;
  Reals& weights = results.at("weights");
  Reals& losses = results["losses"] = Reals(1, steps.size());
  Reals gradients = weights;
  for (Index step = 0; step < std::ssize(steps); ++step) {
    const auto rows = [&](const char* name) { return in.at(name).middleRows(steps[step].first_row, steps[step].rows); };
    losses(step) = reference_gradient(op.shape, weights, rows("inputs"), rows("targets"), gradients);
    if (op.max_norm > 0) gradients *= std::min(1.0, op.max_norm / (gradients.norm() + 1e-6));
    const double rate = op.learning_rate * op.schedule.factor(op.first_update + step);
    weights *= 1 - rate * op.weight_decay;  // the same for SGD and AdamW
    weights -= rate * (op.shape.adam ? reference_adam(results, gradients, op.first_update + step) : gradients);
  }
  return results;
}

// "sgd" is the built-in workload. "adamw" has all else that the kernel can do: tanh, classes, clipping and a schedule.
void build_fused_steps(Workbench& bench) {
  const Sizes& sizes = bench.sizes();
  const bool adam = bench.spec().version == "adamw";
  FusedMlpSteps op{.shape = {.activation = adam ? Activation::tanh : Activation::none,
                             .batch = sizes.batch,
                             .labels = adam,
                             .adam = adam},
                   .learning_rate = 0.01F,
                   .first_update = 3,
                   .weight_decay = 0.01F};
  int count = 0;
  double products = 0;
  for (std::size_t depth = 0; depth + 1 < sizes.widths.size(); ++depth) {
    const auto inputs = static_cast<int>(sizes.widths[depth]);
    const auto outputs = static_cast<int>(sizes.widths[depth + 1]);
    op.shape.layers[op.shape.depth++] = {inputs, outputs, count + outputs, count};
    count += outputs * (inputs + 1);
    products += (depth > 0 ? 3.0 : 2.0) * inputs * outputs;
  }
  std::vector<StagedStep> steps;
  int rows = 0;
  for (int step = 0; step < sizes.fused_steps; ++step) {
    const int batch = step == 1 ? ceil_div(sizes.batch, 3) : sizes.batch;  // as at the end of an epoch
    steps.push_back({std::exchange(rows, rows + batch), batch, batch});
  }

  const Index outputs = sizes.widths.back();
  op.staged = {bench.constant(steps), bench.input("inputs", DType::f32, rows, sizes.widths.front()),
               adam ? bench.input("targets", DType::i32, rows, 1, 0, static_cast<double>(outputs))
                    : bench.input("targets", DType::f32, rows, outputs)};
  op.losses = bench.result("losses", DType::f32, 1, sizes.fused_steps);
  op.weights = bench.updated("weights", count, -0.2, 0.2);
  if (adam) {
    op.mean = bench.updated("mean", count, -0.01, 0.01);
    op.mean_square = bench.updated("mean_square", count, 1e-6, 1e-5);
    op.schedule = {ScheduleKind::cosine, 3, sizes.fused_steps + 4};
    op.decoupled = true;
    op.max_norm = 0.2F;
    bench.tolerance = 1e-3;  // Adam's small divisors magnify rounding from step to step
  }
  bench.add_stage("", op, {}, 2 * rows * products).time_steps = sizes.fused_steps;
  bench.reference = [op, steps](const Values& in) { return reference_steps(op, steps, in); };
}

std::string why_not_fused(const CaseSpec& spec) {
  return why_fused_mlp_unsupported(spec.sizes.widths, spec.sizes.batch, spec.version == "adamw", spec.limits);
}

}  // namespace

std::vector<Operation> mlp_operations() {
  const std::vector<std::string> functions{"relu", "tanh", "sigmoid"};
  const std::vector<std::string> optimizers{"sgd", "adamw"};
  return {{"activation", "a function between linear layers", SizedBy::outputs, build_activation, functions},
          {"mlp-fused", "many whole steps of a small MLP in one launch", SizedBy::widths, build_fused_steps, optimizers,
           "", why_not_fused}};
}

}  // namespace lockstep::cases
