#include <algorithm>
#include <cmath>

#include "kernels/cases/workbench.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep::cases {
namespace {

using Array = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Eigen vectorises exp in float64, but not tanh.
Array tanh_of(const Array& values) { return 2 / (1 + (-2 * values).exp()) - 1; }

Array sigmoid_of(const Array& values) { return 1 / (1 + (-values).exp()); }

// Of the running sequences, or its gradient. A GRU's c stays zero.
struct State {
  Array h;
  Array c;
};

// One time step, straight from the formulas. `input` is W_ih x + b_ih, and `recurrent` is W_hh h + b_hh.
struct CellStep {
  Array input;
  Array recurrent;
  State before;

  Array gate(const Array& all, Index number) const { return all.middleCols(number * before.h.cols(), before.h.cols()); }
  Array sum(Index number) const { return gate(input, number) + gate(recurrent, number); }

  std::array<Array, 4> lstm_gates() const {
    return {sigmoid_of(sum(0)), sigmoid_of(sum(1)), tanh_of(sum(2)), sigmoid_of(sum(3))};
  }
  std::array<Array, 3> gru_gates() const {
    const Array r = sigmoid_of(sum(0));
    return {r, sigmoid_of(sum(1)), tanh_of(gate(input, 2) + r * gate(recurrent, 2))};
  }

  State forward(CellKind cell) const {
    if (cell == CellKind::gru) {
      const auto [r, z, n] = gru_gates();
      return {(1 - z) * n + z * before.h, before.c};
    }
    const auto [i, f, g, o] = lstm_gates();
    const Array c = f * before.c + i * g;
    return {o * tanh_of(c), c};
  }

  // Returns the gradient of each member. That of before.h leaves out the path through `recurrent`.
  CellStep backward(CellKind cell, const State& d_after) const {
    CellStep d{input, recurrent, {0 * d_after.h, d_after.c}};
    if (cell == CellKind::gru) {
      const auto [r, z, n] = gru_gates();
      const Array d_n = d_after.h * (1 - z) * (1 - n.square());
      const Array d_r = d_n * gate(recurrent, 2) * r * (1 - r);
      const Array d_z = d_after.h * (before.h - n) * z * (1 - z);
      d.input << d_r, d_z, d_n;
      d.recurrent << d_r, d_z, d_n * r;
      d.before.h = d_after.h * z;
      return d;
    }
    const auto [i, f, g, o] = lstm_gates();
    const Array tanh_c = tanh_of(f * before.c + i * g);
    const Array d_c = d_after.c + d_after.h * o * (1 - tanh_c.square());
    d.input << d_c * g * i * (1 - i), d_c * before.c * f * (1 - f), d_c * i * (1 - g.square()),
        d_after.h * tanh_c * o * (1 - o);
    d.recurrent = d.input;
    d.before.c = d_c * f;
    return d;
  }
};

// One direction of the layer. It keeps a state for every sequence, and a sequence that is not running leaves its state
// alone, so it shares none of the kernels' reasoning about which rows carry over.
void reference_direction(const PackedIndex& index, const LstmShape& shape, const Values& in, int direction,
                         Values& results) {
  const Index hidden = shape.hidden;
  const Index gate_rows = gates_of(shape.cell) * hidden;
  const Index first_gate = direction * gate_rows;
  const Index first_unit = direction * hidden;
  const Reals w_ih = in.at("w_ih").middleRows(first_gate, gate_rows);
  const Reals w_hh = in.at("w_hh").middleRows(first_gate, gate_rows);
  const auto rows_at = [&](int turn) {
    const int step = direction == 0 ? turn : index.steps - 1 - turn;
    return std::pair<Index, Index>(index.offsets[step], index.width(step));
  };
  const auto affine = [&](const Reals& values, const Reals& weights, const char* bias) -> Array {
    return (product(values, weights).rowwise() + in.at(bias).row(0).segment(first_gate, gate_rows)).array();
  };
  const auto given = [&](const char* name) -> Array {
    if (!in.contains(name)) return Array::Zero(index.sequences, hidden);
    return in.at(name).middleCols(first_unit, hidden).array();
  };

  const Array input = affine(in.at("x"), w_ih.transpose(), "b_ih");
  const Reals recurrent_weights = w_hh.transpose();
  std::vector<CellStep> steps;
  Reals previous_h(index.tokens, hidden);
  State state{given("h0"), given("c0")};
  for (int turn = 0; turn < index.steps; ++turn) {
    const auto [first, count] = rows_at(turn);
    const State before{state.h.topRows(count), state.c.topRows(count)};
    previous_h.middleRows(first, count) = before.h.matrix();
    steps.push_back({input.middleRows(first, count), affine(before.h.matrix(), recurrent_weights, "b_hh"), before});
    const State after = steps.back().forward(shape.cell);
    state.h.topRows(count) = after.h;
    state.c.topRows(count) = after.c;
    results["y"].block(first, first_unit, count, hidden) = after.h.matrix();
  }
  results["last_h"].middleCols(first_unit, hidden) = state.h.matrix();
  results["last_c"].middleCols(first_unit, hidden) = state.c.matrix();

  Reals d_input(index.tokens, gate_rows);
  Reals d_recurrent(index.tokens, gate_rows);
  State d_state{given("dlast_h"), given("dlast_c")};
  for (int turn = index.steps - 1; turn >= 0; --turn) {
    const auto [first, count] = rows_at(turn);
    const Array d_h = d_state.h.topRows(count) + in.at("dy").block(first, first_unit, count, hidden).array();
    const CellStep d = steps[turn].backward(shape.cell, {d_h, d_state.c.topRows(count)});
    d_input.middleRows(first, count) = d.input.matrix();
    d_recurrent.middleRows(first, count) = d.recurrent.matrix();
    d_state.h.topRows(count) = d.before.h + product(d.recurrent.matrix(), w_hh).array();
    d_state.c.topRows(count) = d.before.c;
  }
  results["d_h0"].middleCols(first_unit, hidden) = d_state.h.matrix();
  results["d_c0"].middleCols(first_unit, hidden) = d_state.c.matrix();
  results["d_x"] += product(d_input, w_ih);
  results["d_w_ih"].middleRows(first_gate, gate_rows) = product(d_input.transpose(), in.at("x"));
  results["d_w_hh"].middleRows(first_gate, gate_rows) = product(d_recurrent.transpose(), previous_h);
  results["d_b_ih"].middleCols(first_gate, gate_rows) = d_input.colwise().sum();
  results["d_b_hh"].middleCols(first_gate, gate_rows) = d_recurrent.colwise().sum();
}

Values reference_lstm(const PackedIndex& index, const LstmShape& shape, const Values& inputs) {
  Values results{{"y", Reals(index.tokens, shape.outputs())}};
  for (const std::string name : {"x", "w_ih", "w_hh", "b_ih", "b_hh"}) {
    results["d_" + name] = Reals::Zero(inputs.at(name).rows(), inputs.at(name).cols());
  }
  for (const char* name : {"last_h", "last_c", "d_h0", "d_c0"}) results[name] = Reals(index.sequences, shape.outputs());
  for (int direction = 0; direction < shape.directions; ++direction) {
    reference_direction(index, shape, inputs, direction, results);
  }
  return results;
}

LstmShape lstm_shape_of(const CaseSpec& spec) {
  const Sizes& sizes = spec.sizes;
  return {.inputs = sizes.inputs,
          .hidden = sizes.hidden,
          .directions = sizes.directions,
          .precision = spec.precision,
          .longest = std::ranges::max(samples_of(sizes), {}, &Sample::length).length,
          .cell = sizes.cell,
          .sequences = sizes.batch};
}

// Adds the states that the case's sizes ask for, and their gradients.
void add_states(Workbench& bench, const LstmShape& shape, LstmBackward& op) {
  const States states = bench.sizes().states;
  if (states == States::none) return;
  const auto input = [&](const char* name) { return bench.input(name, DType::f32, shape.sequences, shape.outputs()); };
  const auto result = [&](const char* name) {
    return bench.result(name, DType::f32, shape.sequences, shape.outputs());
  };
  const bool with_cells = shape.cell == CellKind::lstm && states != States::only_hidden;
  op.pass.last = {result("last_h"), with_cells ? result("last_c") : Matrix{}};
  op.d_last = {input("dlast_h"), with_cells ? input("dlast_c") : Matrix{}};
  if (states == States::only_last) return;
  op.pass.initial = {input("h0"), with_cells ? input("c0") : Matrix{}};
  op.d_initial = {result("d_h0"), with_cells ? result("d_c0") : Matrix{}};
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
  const LstmForward pass{.layout = bench.layout(),
                         .weights = {bench.input("w_ih", operand, rows, shape.inputs, -input_bound, input_bound),
                                     bench.input("w_hh", operand, rows, shape.hidden, -bound, bound),
                                     bench.input("b_ih", DType::f32, 1, rows, -0.5, 0.5),
                                     bench.input("b_hh", DType::f32, 1, rows, -0.5, 0.5)},
                         .x = bench.input("x", shape.inputs),
                         .y = bench.result("y", shape.outputs()),
                         .saved = bench.scratch(needed.saved),
                         .scratch = bench.scratch(needed.forward_scratch)};
  LstmBackward backward{.pass = pass,
                        .dy = bench.input("dy", shape.outputs()),
                        .dx = bench.result("d_x", shape.inputs),
                        .gradients = {bench.result("d_w_ih", DType::f32, rows, shape.inputs, accumulate),
                                      bench.result("d_w_hh", DType::f32, rows, shape.hidden, accumulate),
                                      bench.result("d_b_ih", DType::f32, 1, rows, accumulate),
                                      bench.result("d_b_hh", DType::f32, 1, rows, accumulate)},
                        .accumulate = accumulate};
  add_states(bench, shape, backward);
  const LstmForward forward = backward.pass;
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
  if (shape.precision != Precision::fp32) bench.tolerance = shape.precision == Precision::bf16 ? 2e-2 : 3e-3;
}

std::string why_variant_unsupported(const CaseSpec& spec) {
  return why_lstm_unsupported(lstm_variant_of(spec), lstm_shape_of(spec), spec.limits);
}

}  // namespace

Operation lstm_operation() {
  std::vector<std::string> variants(kLstmVariants.size());
  std::ranges::transform(kLstmVariants, variants.begin(), [](LstmVariant variant) { return name_of(variant); });
  return {"lstm",
          "one LSTM or GRU layer, on each kernel variant",
          SizedBy::lstm,
          build_lstm,
          variants,
          "cudnn",
          why_variant_unsupported};
}

}  // namespace lockstep::cases
