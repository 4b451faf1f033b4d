#include <algorithm>
#include <cmath>

#include "kernels/cases/workbench.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep::cases {
namespace {

using Array = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Eigen vectorises exp in float64, but not tanh.
Array tanh_of(const Array& values) { return 2 / (1 + (-2 * values).exp()) - 1; }

// One direction of the layer, straight from the formulas. It keeps a state for every sequence, and a sequence that is
// not running leaves its state alone, so it shares none of the kernels' reasoning about which rows carry over.
void reference_direction(const PackedIndex& index, const Values& in, Index hidden, int direction, Values& results) {
  const Index gate_rows = kGates * hidden;
  const Index first_gate = direction * gate_rows;
  const Reals w_ih = in.at("w_ih").middleRows(first_gate, gate_rows);
  const Reals w_hh = in.at("w_hh").middleRows(first_gate, gate_rows);
  const auto rows_at = [&](int turn) {
    const int step = direction == 0 ? turn : index.steps - 1 - turn;
    return std::pair<Index, Index>(index.offsets[step], index.width(step));
  };
  const auto split = [&](Array& all, Index first, Index count) {
    const auto gate = [&](Index number) { return all.block(first, number * hidden, count, hidden); };
    return std::array{gate(0), gate(1), gate(2), gate(3)};
  };

  Array gates = product(in.at("x"), w_ih.transpose()).array();
  gates.rowwise() += (in.at("b_ih") + in.at("b_hh")).row(0).segment(first_gate, gate_rows).array();
  const Reals recurrent = w_hh.transpose();
  Array previous_h(index.tokens, hidden);
  Array previous_c(index.tokens, hidden);
  Array h = Array::Zero(index.sequences, hidden);
  Array c = h;
  for (int turn = 0; turn < index.steps; ++turn) {
    const auto [first, count] = rows_at(turn);
    previous_h.middleRows(first, count) = h.topRows(count);
    previous_c.middleRows(first, count) = c.topRows(count);
    gates.middleRows(first, count) += product(h.topRows(count).matrix(), recurrent).array();
    auto [i, f, g, o] = split(gates, first, count);
    for (auto* gate : {&i, &f, &o}) *gate = 1 / (1 + (-*gate).exp());
    g = tanh_of(g);
    c.topRows(count) = f * c.topRows(count) + i * g;
    h.topRows(count) = o * tanh_of(c.topRows(count));
    results["y"].block(first, direction * hidden, count, hidden) = h.topRows(count).matrix();
  }

  Array d_gates(index.tokens, gate_rows);
  Array d_h = Array::Zero(index.sequences, hidden);
  Array d_c = d_h;
  for (int turn = index.steps - 1; turn >= 0; --turn) {
    const auto [first, count] = rows_at(turn);
    const auto [i, f, g, o] = split(gates, first, count);
    auto [d_i, d_f, d_g, d_o] = split(d_gates, first, count);
    const Array dh = d_h.topRows(count) + in.at("dy").block(first, direction * hidden, count, hidden).array();
    const Array tanh_c = tanh_of(f * previous_c.middleRows(first, count) + i * g);
    const Array dc = d_c.topRows(count) + dh * o * (1 - tanh_c.square());
    d_i = dc * g * i * (1 - i);
    d_f = dc * previous_c.middleRows(first, count) * f * (1 - f);
    d_g = dc * i * (1 - g.square());
    d_o = dh * tanh_c * o * (1 - o);
    d_c.topRows(count) = dc * f;
    d_h.topRows(count) = product(d_gates.middleRows(first, count).matrix(), w_hh).array();
  }
  const Reals transposed = d_gates.matrix().transpose();
  results["d_x"] += product(d_gates.matrix(), w_ih);
  results["d_w_ih"].middleRows(first_gate, gate_rows) = product(transposed, in.at("x"));
  results["d_w_hh"].middleRows(first_gate, gate_rows) = product(transposed, previous_h.matrix());
  for (const char* bias : {"d_b_ih", "d_b_hh"}) {
    results[bias].middleCols(first_gate, gate_rows) = d_gates.colwise().sum().matrix();
  }
}

Values reference_lstm(const PackedIndex& index, const LstmShape& shape, const Values& inputs) {
  Values results{{"y", Reals(index.tokens, shape.outputs())}};
  for (const std::string name : {"x", "w_ih", "w_hh", "b_ih", "b_hh"}) {
    results["d_" + name] = Reals::Zero(inputs.at(name).rows(), inputs.at(name).cols());
  }
  for (int direction = 0; direction < shape.directions; ++direction) {
    reference_direction(index, inputs, shape.hidden, direction, results);
  }
  return results;
}

LstmShape lstm_shape_of(const CaseSpec& spec) {
  return {spec.sizes.inputs, spec.sizes.hidden, spec.sizes.directions, spec.precision};
}

LstmVariant lstm_variant_of(const CaseSpec& spec) {
  const auto* variant =
      std::ranges::find_if(kLstmVariants, [&](LstmVariant each) { return name_of(each) == spec.version; });
  require(variant != kLstmVariants.end(), "an LSTM case names a variant");
  return *variant;
}

void build_lstm(Workbench& bench) {
  const LstmShape shape = lstm_shape_of(bench.spec());
  const std::shared_ptr<LstmKernel> kernel =
      make_lstm_kernel(lstm_variant_of(bench.spec()), shape, bench.spec().limits, bench.stream());
  const LstmWorkspace needed = kernel->workspace(bench.layout());
  const DType operand = bench.operand();
  const Index rows = shape.gate_rows();
  const bool accumulate = bench.sizes().accumulate;

  // Twice the initial weights, so that the recurrence weighs as it does in a trained model.
  const double input_bound = 2 / std::sqrt(shape.inputs);
  const double bound = 2 / std::sqrt(shape.hidden + 3);
  const LstmForward forward{.layout = bench.layout(),
                            .weights = {bench.input("w_ih", operand, rows, shape.inputs, -input_bound, input_bound),
                                        bench.input("w_hh", operand, rows, shape.hidden, -bound, bound),
                                        bench.input("b_ih", DType::f32, 1, rows, -0.5, 0.5),
                                        bench.input("b_hh", DType::f32, 1, rows, -0.5, 0.5)},
                            .x = bench.input("x", shape.inputs),
                            .y = bench.result("y", shape.outputs()),
                            .saved = bench.scratch(needed.saved),
                            .scratch = bench.scratch(needed.forward_scratch)};
  LstmBackward backward{.pass = forward,
                        .dy = bench.input("dy", shape.outputs()),
                        .dx = bench.result("d_x", shape.inputs),
                        .gradients = {bench.result("d_w_ih", DType::f32, rows, shape.inputs, accumulate),
                                      bench.result("d_w_hh", DType::f32, rows, shape.hidden, accumulate),
                                      bench.result("d_b_ih", DType::f32, 1, rows, accumulate),
                                      bench.result("d_b_hh", DType::f32, 1, rows, accumulate)},
                        .accumulate = accumulate};
  backward.pass.scratch = bench.scratch(needed.backward_scratch);

  const auto flops = static_cast<double>(2 * bench.tokens() * rows * (shape.inputs + shape.hidden));
  const int steps = bench.layout().host.steps;
  bench.stages = {
      {.name = "forward", .run = [=] { kernel->forward(forward); }, .flops = flops, .time_steps = steps},
      {.name = "backward", .run = [=] { kernel->backward(backward); }, .flops = 2 * flops, .time_steps = steps}};
  bench.reference = [index = bench.layout().host, shape](const Values& inputs) {
    return reference_lstm(index, shape, inputs);
  };
  // h and the gate gradients are rounded at every step.
  if (shape.precision != Precision::fp32) bench.tolerance = shape.precision == Precision::tf32 ? 3e-3 : 2e-2;
}

std::string why_variant_unsupported(const CaseSpec& spec) {
  return why_lstm_unsupported(lstm_variant_of(spec), lstm_shape_of(spec), spec.limits);
}

}  // namespace

Operation lstm_operation() {
  std::vector<std::string> variants(kLstmVariants.size());
  std::ranges::transform(kLstmVariants, variants.begin(), [](LstmVariant variant) { return name_of(variant); });
  return {"lstm",
          "one LSTM layer, on each kernel variant",
          SizedBy::lstm,
          build_lstm,
          variants,
          "cudnn",
          why_variant_unsupported};
}

}  // namespace lockstep::cases
