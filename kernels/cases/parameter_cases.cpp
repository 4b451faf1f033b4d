// The cases of operations that work on the flat row of all parameters.
#include <algorithm>
#include <cmath>

#include "kernels/cases/builders.hpp"
#include "kernels/convert/convert.hpp"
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
  Eigen::ArrayXXd weights = in.at("weights").array();
  Eigen::ArrayXXd gradients = in.at("gradients").array();
  gradients *= std::min(1.0, kMaxNorm / (std::sqrt(in.at("squared_norm")(0)) + 1e-6));
  if (kind == "adamw") {
    weights -= kLearningRate * kWeightDecay * weights;
  } else {
    gradients += kWeightDecay * weights;
  }

  Values results;
  if (kind == "sgd") {
    weights -= kLearningRate * gradients;
  } else {
    const Eigen::ArrayXXd mean = 0.9 * in.at("mean").array() + 0.1 * gradients;
    const Eigen::ArrayXXd square = 0.999 * in.at("mean_square").array() + 0.001 * gradients.square();
    weights -= kLearningRate * (mean / (1 - std::pow(0.9, kAdamStep))) /
               ((square / (1 - std::pow(0.999, kAdamStep))).sqrt() + 1e-8);
    results = {{"mean", mean.matrix()}, {"mean_square", square.matrix()}};
  }
  results["weights"] = results["rounded"] = weights.matrix();
  return results;
}

}  // namespace

void build_convert(Workbench& bench) {
  const Sizes& sizes = bench.sizes();
  const Convert narrow{bench.input("wide", DType::f32, 1, sizes.parameters),
                       bench.result("narrowed", DType::bf16, 1, sizes.parameters)};
  const Convert widen{bench.input("narrow", DType::bf16, 1, sizes.parameters),
                      bench.result("widened", DType::f32, 1, sizes.parameters, sizes.accumulate), sizes.accumulate};
  Stream& stream = bench.stream();
  const double bytes = bytes_of({narrow.from, narrow.to});
  bench.stages = {{.name = "to bf16", .run = [narrow, &stream] { launch(narrow, stream); }, .bytes = bytes},
                  {.name = "to fp32", .run = [widen, &stream] { launch(widen, stream); }, .bytes = bytes}};
  bench.reference = [](const Values& in) { return Values{{"narrowed", in.at("wide")}, {"widened", in.at("narrow")}}; };
}

void build_sum_of_squares(Workbench& bench) {
  const SumOfSquares op{bench.input("x", DType::f32, 1, bench.sizes().parameters),
                        bench.result("total", DType::f32, 1, 1).at<float>()};
  bench.stages = {{.run = [op, &stream = bench.stream()] { launch(op, stream); }, .bytes = bytes_of({op.values})}};
  bench.reference = [](const Values& in) { return Values{{"total", Reals::Constant(1, 1, in.at("x").squaredNorm())}}; };
}

void build_optimizer(Workbench& bench) {
  const Index count = bench.sizes().parameters;
  const std::string kind = bench.spec().version;
  const WeightUpdate update{
      .weights = bench.updated("weights", count),
      .gradients = bench.input("gradients", DType::f32, 1, count),
      .rounded_weights = bench.operand() == DType::bf16 ? bench.result("rounded", DType::bf16, 1, count) : Matrix{},
      .clipping = {bench.input("squared_norm", DType::f32, 1, 1, 1, 2).at<float>(), kMaxNorm},
      .learning_rate = kLearningRate,
      .weight_decay = kWeightDecay};
  const double bytes = bytes_of({update.weights, update.weights, update.gradients, update.rounded_weights});
  Stream& stream = bench.stream();
  if (kind == "sgd") {
    bench.stages = {{.run = [update, &stream] { launch(SgdStep{update}, stream); }, .bytes = bytes}};
  } else {
    const AdamStep op{update, bench.updated("mean", count, -0.1, 0.1), bench.updated("mean_square", count, 1e-4, 1e-3),
                      kind == "adamw", kAdamStep};
    bench.stages = {
        {.run = [op, &stream] { launch(op, stream); }, .bytes = bytes + 2 * bytes_of({op.mean, op.mean_square})}};
  }
  bench.reference = [kind](const Values& in) { return reference_update(kind, in); };
}

}  // namespace lockstep::cases
