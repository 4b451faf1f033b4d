#include <algorithm>
#include <cmath>

#include "kernels/cases/workbench.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep::cases {
namespace {

using Array = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// One direction of the layer, straight from the formulas. It keeps a state for every sequence, and a sequence that is
// not running leaves its state alone, so it shares none of the kernels' reasoning about which rows carry over.
class ReferenceDirection {
 public:
  ReferenceDirection(const PackedIndex& index, const Values& inputs, Index hidden, int direction)
      : index_(index), inputs_(inputs), hidden_(hidden), direction_(direction) {}

  void forward(Values& results) {
    gates_ = product(inputs_.at("x"), own_rows(inputs_.at("w_ih")).transpose()).array();
    gates_.rowwise() +=
        (inputs_.at("b_ih") + inputs_.at("b_hh")).row(0).segment(first_gate(), kGates * hidden_).array();
    const Reals recurrent = own_rows(inputs_.at("w_hh")).transpose();
    previous_h_ = previous_c_ = c_ = Array(index_.tokens, hidden_);
    Array h = Array::Zero(index_.sequences, hidden_);
    Array c = h;
    for (int turn = 0; turn < index_.steps; ++turn) {
      const auto [first, count] = rows_at(turn);
      previous_h_.middleRows(first, count) = h.topRows(count);
      previous_c_.middleRows(first, count) = c.topRows(count);
      gates_.middleRows(first, count) += product(h.topRows(count).matrix(), recurrent).array();
      auto [i, f, g, o] = split(gates_, first, count);
      for (auto* gate : {&i, &f, &o}) *gate = 1 / (1 + (-*gate).exp());
      g = tanh(g);
      c.topRows(count) = f * c.topRows(count) + i * g;
      h.topRows(count) = o * tanh(c.topRows(count));
      c_.middleRows(first, count) = c.topRows(count);
      results["y"].block(first, direction_ * hidden_, count, hidden_) = h.topRows(count).matrix();
    }
  }

  void backward(Values& results) {
    Array d_gates(index_.tokens, kGates * hidden_);
    Array d_h = Array::Zero(index_.sequences, hidden_);
    Array d_c = d_h;
    for (int turn = index_.steps - 1; turn >= 0; --turn) {
      const auto [first, count] = rows_at(turn);
      const auto [i, f, g, o] = split(gates_, first, count);
      auto [d_i, d_f, d_g, d_o] = split(d_gates, first, count);
      const Array dh = d_h.topRows(count) + inputs_.at("dy").block(first, direction_ * hidden_, count, hidden_).array();
      const Array tanh_c = tanh(c_.middleRows(first, count));
      const Array dc = d_c.topRows(count) + dh * o * (1 - tanh_c.square());
      d_i = dc * g * i * (1 - i);
      d_f = dc * previous_c_.middleRows(first, count) * f * (1 - f);
      d_g = dc * i * (1 - g.square());
      d_o = dh * tanh_c * o * (1 - o);
      d_c.topRows(count) = dc * f;
      d_h.topRows(count) = product(d_gates.middleRows(first, count).matrix(), own_rows(inputs_.at("w_hh"))).array();
    }
    const Reals transposed = d_gates.matrix().transpose();
    results["d_x"] += product(d_gates.matrix(), own_rows(inputs_.at("w_ih")));
    results["d_w_ih"].middleRows(first_gate(), kGates * hidden_) = product(transposed, inputs_.at("x"));
    results["d_w_hh"].middleRows(first_gate(), kGates * hidden_) = product(transposed, previous_h_.matrix());
    for (const char* bias : {"d_b_ih", "d_b_hh"}) {
      results[bias].middleCols(first_gate(), kGates * hidden_) = d_gates.colwise().sum().matrix();
    }
  }

 private:
  // Eigen vectorises exp in float64, but not tanh.
  static Array tanh(const Array& values) { return 2 / (1 + (-2 * values).exp()) - 1; }

  Index first_gate() const { return Index{direction_} * kGates * hidden_; }
  Eigen::Ref<const Reals> own_rows(const Reals& both) const { return both.middleRows(first_gate(), kGates * hidden_); }

  std::pair<Index, Index> rows_at(int turn) const {
    const int step = direction_ == 0 ? turn : index_.steps - 1 - turn;
    return {index_.offsets[step], index_.width(step)};
  }

  std::array<Eigen::Block<Array>, kGates> split(Array& gates, Index first, Index count) const {
    const auto gate = [&](Index number) { return gates.block(first, number * hidden_, count, hidden_); };
    return {gate(0), gate(1), gate(2), gate(3)};
  }

  const PackedIndex& index_;
  const Values& inputs_;
  Index hidden_;
  int direction_;
  Array gates_;
  Array previous_h_;
  Array previous_c_;
  Array c_;
};

Values reference_lstm(const PackedIndex& index, const LstmShape& shape, const Values& inputs) {
  Values results{{"y", Reals(index.tokens, shape.outputs())}};
  for (const std::string name : {"x", "w_ih", "w_hh", "b_ih", "b_hh"}) {
    results["d_" + name] = Reals::Zero(inputs.at(name).rows(), inputs.at(name).cols());
  }
  for (int direction = 0; direction < shape.directions; ++direction) {
    ReferenceDirection reference(index, inputs, shape.hidden, direction);
    reference.forward(results);
    reference.backward(results);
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
                            .x = bench.input("x", operand, bench.tokens(), shape.inputs),
                            .y = bench.result("y", operand, bench.tokens(), shape.outputs()),
                            .saved = bench.scratch(needed.saved),
                            .scratch = bench.scratch(needed.forward_scratch)};
  LstmBackward backward{.pass = forward,
                        .dy = bench.input("dy", operand, bench.tokens(), shape.outputs()),
                        .dx = bench.result("d_x", operand, bench.tokens(), shape.inputs),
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
  std::vector<std::string> variants;
  for (const LstmVariant variant : kLstmVariants) variants.emplace_back(name_of(variant));
  return {"lstm",
          "one LSTM layer, on each kernel variant",
          SizedBy::lstm,
          build_lstm,
          variants,
          "cudnn",
          why_variant_unsupported};
}

}  // namespace lockstep::cases
