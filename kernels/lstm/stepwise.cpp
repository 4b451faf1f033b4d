// The first variant, and the one to read first: for each time step, a matrix product and an elementwise cell.
//
// Whatever does not depend on the step before is hoisted into one large product over all tokens. On a CPU that leaves
// little to gain. On a GPU the loop is bound by launches: two per step, each a few microseconds of work.
#include <algorithm>

#include "kernels/gemm/gemm.hpp"
#include "kernels/lstm/cell.hpp"
#include "kernels/lstm/implementations.hpp"
#include "kernels/reduce/reduce.hpp"
#include "kernels/runtime/carver.hpp"

namespace lockstep {
namespace {

struct Saved {
  Matrix gates;
  Matrix cells;

  Saved(Carver& memory, const LstmShape& shape, const PackedIndex& index)
      : gates(memory.matrix(DType::f32, index.tokens, shape.gate_rows())),
        cells(memory.matrix(DType::f32, index.tokens, shape.outputs())) {}
};

struct BackwardScratch {
  Matrix d_gates;
  Matrix previous_hidden;
  Matrix d_hidden;
  Matrix d_cells;

  BackwardScratch(Carver& memory, const LstmShape& shape, const PackedIndex& index)
      : d_gates(memory.matrix(operand_type(shape.precision), index.tokens, shape.gate_rows())),
        previous_hidden(memory.matrix(operand_type(shape.precision), index.tokens, shape.outputs())),
        d_hidden(memory.matrix(DType::f32, index.sequences, shape.hidden)),
        d_cells(memory.matrix(DType::f32, index.sequences, shape.hidden)) {}
};

// One direction's loop over time. A turn is one iteration: turn 0 is the first step, or in reverse the last.
struct TimeLoop {
  const PackedIndex& index;
  int direction;
  int directions;

  int step(int turn) const { return direction == 0 ? turn : index.steps - 1 - turn; }
  // The sequences running at a turn; none before the first or after the last.
  int running(int turn) const { return index.width(step(turn)); }
  // Those that run at both this turn and the one before. They are the first rows of both.
  int carried(int turn) const { return std::min(running(turn), running(turn - 1)); }

  template <class View>
  View own_cols(View both) const {
    return both.col_range(direction * both.cols / directions, both.cols / directions);
  }
  template <class View>
  View own_rows(View both) const {
    return both.row_range(direction * both.rows / directions, both.rows / directions);
  }
  template <class View>
  View at(View tokens, int turn) const {
    return own_cols(tokens).row_range(index.offsets[step(turn)], running(turn));
  }
  template <class View>
  View before(View tokens, int turn) const {
    return turn == 0 ? View{} : at(tokens, turn - 1).row_range(0, carried(turn));
  }
};

class StepwiseLstm final : public LstmKernel {
 public:
  StepwiseLstm(const LstmShape& shape, Stream& stream) : shape_(shape), stream_(stream) {}

  LstmWorkspace workspace(const PackedLayout& layout) override {
    return {.saved = carved_bytes<Saved>(shape_, layout.host),
            .backward_scratch = carved_bytes<BackwardScratch>(shape_, layout.host)};
  }

  void forward(const LstmForward& op) override {
    const auto saved = carve<Saved>(op.saved, shape_, op.layout.host);
    multiply({.a = op.x, .b = op.weights.input, .transpose_b = true, .c = saved.gates, .bias = op.weights.input_bias});

    for (int direction = 0; direction < shape_.directions; ++direction) {
      const TimeLoop loop{op.layout.host, direction, shape_.directions};
      for (int turn = 0; turn < loop.index.steps; ++turn) {
        const Matrix gates = loop.at(saved.gates, turn);
        if (turn > 0) {
          multiply({.a = loop.before(op.y, turn),
                    .b = loop.own_rows(op.weights.recurrent),
                    .transpose_b = true,
                    .c = gates.row_range(0, loop.carried(turn)),
                    .accumulate = true});
        }
        launch(LstmCell{.gates = gates,
                        .bias = loop.own_cols(op.weights.recurrent_bias),
                        .previous_cells = loop.before(saved.cells, turn),
                        .cells = loop.at(saved.cells, turn),
                        .hidden = loop.at(op.y, turn)},
               stream_);
      }
    }
  }

  void backward(const LstmBackward& op) override {
    const LstmForward& pass = op.pass;
    const auto saved = carve<Saved>(pass.saved, shape_, pass.layout.host);
    const auto scratch = carve<BackwardScratch>(pass.scratch, shape_, pass.layout.host);
    launch(PreviousHidden{pass.layout, shape_.directions, pass.y, scratch.previous_hidden}, stream_);

    for (int direction = 0; direction < shape_.directions; ++direction) {
      const TimeLoop loop{pass.layout.host, direction, shape_.directions};
      backpropagate(op, loop, saved, scratch);
      multiply({.a = loop.own_cols(scratch.d_gates),
                .transpose_a = true,
                .b = loop.own_cols(scratch.previous_hidden),
                .c = loop.own_rows(op.gradients.recurrent),
                .accumulate = op.accumulate});
    }
    multiply(
        {.a = scratch.d_gates, .transpose_a = true, .b = pass.x, .c = op.gradients.input, .accumulate = op.accumulate});
    for (const Matrix& bias : {op.gradients.input_bias, op.gradients.recurrent_bias}) {
      launch(ColumnSum{.values = scratch.d_gates, .sums = bias, .accumulate = op.accumulate}, stream_);
    }
    if (op.dx.present()) multiply({.a = scratch.d_gates, .b = pass.weights.input, .c = op.dx});
  }

 private:
  // Backpropagation through time: fills this direction's columns of d_gates.
  void backpropagate(const LstmBackward& op, const TimeLoop& loop, const Saved& saved, const BackwardScratch& scratch) {
    for (int turn = loop.index.steps - 1; turn >= 0; --turn) {
      const Matrix d_gates = loop.at(scratch.d_gates, turn);
      launch(LstmCellBackward{.gates = loop.at(saved.gates, turn),
                              .previous_cells = loop.before(saved.cells, turn),
                              .cells = loop.at(saved.cells, turn),
                              .dy = loop.at(op.dy, turn),
                              .d_hidden = scratch.d_hidden.row_range(0, loop.carried(turn + 1)),
                              .d_cells = scratch.d_cells.row_range(0, loop.running(turn)),
                              .d_gates = d_gates},
             stream_);
      if (turn == 0) break;
      multiply({.a = d_gates.row_range(0, loop.carried(turn)),
                .b = loop.own_rows(op.pass.weights.recurrent),
                .c = scratch.d_hidden.row_range(0, loop.carried(turn))});
    }
  }

  void multiply(Gemm product) {
    product.precision = shape_.precision;
    launch(product, stream_);
  }

  LstmShape shape_;
  Stream& stream_;
};

}  // namespace

std::unique_ptr<LstmKernel> make_stepwise_lstm(const LstmShape& shape, Stream& stream) {
  return std::make_unique<StepwiseLstm>(shape, stream);
}

}  // namespace lockstep
