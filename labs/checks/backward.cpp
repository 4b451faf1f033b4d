// The expected gradients come from moving each input a little and watching the loss, so they owe nothing to the
// formulas that the student is to find.
#include <array>
#include <cmath>

#include "api/lockstep_labs.hpp"
#include "engine/io/plural.hpp"
#include "labs/checks/checks.hpp"
#include "labs/harness/test_values.hpp"

namespace lockstep::lab {
namespace {

struct LayerCase {
  Index rows = 1;
  Index inputs = 1;
  Index outputs = 1;
  bool accumulate = false;
  bool wants_dx = true;
};

// The layer in float64, with the loss sum(y dy), whose gradient by y is dy.
struct ExactLayer {
  explicit ExactLayer(const LayerCase& sizes) : shape(sizes) {}

  static std::vector<double> drawn(Index count, std::uint64_t seed) {
    const std::vector<float> values = random_values(count, seed);
    return {values.begin(), values.end()};
  }

  double sum(Index row, Index output) const {
    double total = bias[output];
    for (Index i = 0; i < shape.inputs; ++i) total += x[row * shape.inputs + i] * weight[output * shape.inputs + i];
    return total;
  }

  std::vector<double> y(bool with_tanh = true) const {
    std::vector<double> values(dy.size());
    for (Index i = 0; i < std::ssize(values); ++i) {
      const double z = sum(i / shape.outputs, i % shape.outputs);
      values[i] = with_tanh ? std::tanh(z) : z;
    }
    return values;
  }

  double slope(double& value, bool with_tanh = true) {
    constexpr double kStep = 1e-6;
    const double before = value;
    double change = 0;
    for (const double sign : {1, -1}) {
      value = before + sign * kStep;
      for (std::size_t i = 0; const double output : y(with_tanh)) change += sign * output * dy[i++];
    }
    value = before;
    return change / (2 * kStep);
  }

  LayerCase shape;
  std::vector<double> x = drawn(shape.rows * shape.inputs, 1);
  std::vector<double> weight = drawn(shape.outputs * shape.inputs, 2);
  std::vector<double> bias = drawn(shape.outputs, 3);
  std::vector<double> dy = drawn(shape.rows * shape.outputs, 4);
};

// One of the matrices that backward gets.
struct Argument {
  Argument(const char* its_name, const std::vector<double>& values, Index its_cols)
      : name(its_name), cols(its_cols), before(values.begin(), values.end()), memory(before) {}

  Matrix view() {
    return {reinterpret_cast<std::byte*>(memory.values().data()), DType::f32, std::ssize(before) / cols, cols};
  }

  const char* name;
  Index cols;
  std::vector<float> before;
  GuardedValues memory;
};

void compare_gradient(Checker& checker, ExactLayer& layer, std::vector<double>& inputs, Argument& result, bool adds) {
  for (Index i = 0; i < std::ssize(inputs); ++i) {
    const double slope = layer.slope(inputs[i]);
    const double old = result.before[i];
    const double base = adds ? old : 0;
    const float actual = result.memory.values()[i];
    if (is_near(actual, base + slope)) continue;

    const char* hint = "";
    if (actual == result.before[i]) {
      hint = " It is still what it was before the call.";
    } else if (is_near(actual, (adds ? 0 : old) + slope)) {
      hint = adds ? " You replaced what it held. With accumulate set, add to it."
                  : " You added to what it held before the call. Begin from zero.";
    } else if (is_near(actual, base + layer.slope(inputs[i], /*with_tanh=*/false))) {
      hint = " That is the gradient of a layer without tanh. Multiply dy by tanh's slope first.";
    } else if (is_near(actual, base + slope / static_cast<double>(layer.shape.rows))) {
      hint = " That is the mean over the rows. dy has been divided already, so take the sum.";
    }
    checker.fail("{} at row {}, column {} is {:.5g} and should be {:.5g}.{}", result.name, i / result.cols,
                 i % result.cols, actual, base + slope, hint);
  }
}

enum class Gradients { bias, weight, all };

void check_layer(Checker& checker, const LayerCase& shape, Gradients compared) {
  checker.begin(fmt::format("{}, {} and {}{}{}", counted(shape.rows, "row"), counted(shape.inputs, "input"),
                            counted(shape.outputs, "output"), shape.accumulate ? ", with accumulate set" : "",
                            shape.wants_dx ? "" : ", with no dx, as for a model's first layer"));
  ExactLayer layer(shape);
  Argument x("x", layer.x, shape.inputs);
  Argument weight("weight", layer.weight, shape.inputs);
  Argument y("y", layer.y(), shape.outputs);
  Argument dy("dy", layer.dy, shape.outputs);
  constexpr double kLeftOver = 7;  // memory from a caching allocator is not zero
  Argument dx("dx", std::vector(layer.x.size(), kLeftOver), shape.inputs);
  Argument d_weight("d_weight", std::vector(layer.weight.size(), kLeftOver), shape.inputs);
  Argument d_bias("d_bias", std::vector(layer.bias.size(), kLeftOver), shape.outputs);

  checker.solution<entry::Backward>()({.x = x.view(),
                                       .weight = weight.view(),
                                       .dy = dy.view(),
                                       .dx = shape.wants_dx ? dx.view() : Matrix(),
                                       .d_weight = d_weight.view(),
                                       .d_bias = d_bias.view(),
                                       .accumulate = shape.accumulate},
                                      y.view());

  for (Argument* input : {&x, &weight, &y, &dy}) {
    if (!std::ranges::equal(input->memory.values(), input->before))
      checker.fail("Your code changed {}, which it may only read.", input->name);
  }
  for (const Argument* result : {&dx, &d_weight, &d_bias}) {
    if (!result->memory.margins_intact()) checker.fail("Your code wrote outside {}.", result->name);
  }
  compare_gradient(checker, layer, layer.bias, d_bias, shape.accumulate);
  if (compared != Gradients::bias) compare_gradient(checker, layer, layer.weight, d_weight, shape.accumulate);
  if (compared == Gradients::all && shape.wants_dx) compare_gradient(checker, layer, layer.x, dx, /*adds=*/false);
}

template <Gradients Compared, bool Accumulate = false, bool WantsDx = true>
void on_every_shape(Checker& checker) {
  for (const auto& [rows, inputs, outputs] : {std::array{1, 1, 1}, {3, 1, 1}, {2, 3, 4}, {5, 4, 2}, {9, 11, 7}})
    check_layer(checker, {rows, inputs, outputs, Accumulate, WantsDx}, Compared);
}

}  // namespace

Checks backward_checks() {
  static constexpr std::array kChecks{
      Check{"d_bias is right", on_every_shape<Gradients::bias>},
      Check{"d_weight is right", on_every_shape<Gradients::weight>},
      Check{"dx is right", on_every_shape<Gradients::all>},
      Check{"With accumulate set, d_weight and d_bias add up", on_every_shape<Gradients::all, true>},
      Check{"dx may be absent", on_every_shape<Gradients::all, false, false>}};
  return kChecks;
}

}  // namespace lockstep::lab
