// The first variant, and the one to read first: for each time step, a matrix product and an elementwise cell.
//
// Whatever does not depend on the step before is hoisted into one large product over all tokens. On a CPU that leaves
// little to gain. On a GPU the loop is bound by launches: two per step, each a few microseconds of work.
#include <algorithm>

#include "kernels/convert/convert.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/lstm/cell.hpp"
#include "kernels/lstm/implementations.hpp"
#include "kernels/reduce/reduce.hpp"
#include "kernels/runtime/carver.hpp"

namespace lockstep {
namespace {

// A matrix that only a GRU needs.
Matrix for_gru(Carver& memory, const LstmShape& shape, DType dtype, Index rows, Index cols) {
  return shape.cell == CellKind::gru ? memory.matrix(dtype, rows, cols) : Matrix{};
}

struct Saved {
  Matrix gates;
  Matrix states;  // an LSTM's c, or a GRU's h before it is rounded
  Matrix recurrent_candidates;

  Saved(Carver& memory, const LstmShape& shape, const PackedIndex& index)
      : gates(memory.matrix(DType::f32, index.tokens, shape.gate_rows())),
        states(memory.matrix(DType::f32, index.tokens, shape.outputs())),
        recurrent_candidates(for_gru(memory, shape, DType::f32, index.tokens, shape.outputs())) {}
};

struct ForwardScratch {
  Matrix initial_hidden;  // in the operand type
  Matrix products;        // a GRU keeps W_hh h apart from W_ih x, as r multiplies only the former

  ForwardScratch(Carver& memory, const LstmShape& shape, const PackedIndex& index)
      : initial_hidden(memory.matrix(operand_type(shape.precision), index.sequences, shape.outputs())),
        products(for_gru(memory, shape, DType::f32, index.sequences, kGruGates * shape.hidden)) {}
};

struct BackwardScratch {
  Matrix d_gates;
  Matrix d_products;  // with respect to W_hh h; in an LSTM this is d_gates
  Matrix previous_hidden;
  // A row for each sequence, which stays as it is while the sequence does not run.
  Matrix d_hidden;
  Matrix d_cells;

  BackwardScratch(Carver& memory, const LstmShape& shape, const PackedIndex& index)
      : d_gates(memory.matrix(operand_type(shape.precision), index.tokens, shape.gate_rows())),
        d_products(shape.cell == CellKind::gru ? memory.matrix(d_gates.dtype, d_gates.rows, d_gates.cols) : d_gates),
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
            .forward_scratch = carved_bytes<ForwardScratch>(shape_, layout.host),
            .backward_scratch = carved_bytes<BackwardScratch>(shape_, layout.host)};
  }

  void forward(const LstmForward& op) override {
    const auto saved = carve<Saved>(op.saved, shape_, op.layout.host);
    const auto scratch = carve<ForwardScratch>(op.scratch, shape_, op.layout.host);
    const bool from_zero = !op.initial.hidden.present();
    if (!from_zero) launch(Convert{.from = op.initial.hidden, .to = scratch.initial_hidden}, stream_);
    multiply({.a = op.x, .b = op.weights.input, .transpose_b = true, .c = saved.gates, .bias = op.weights.input_bias});

    for (int direction = 0; direction < shape_.directions; ++direction) {
      const TimeLoop loop{op.layout.host, direction, shape_.directions};
      for (int turn = 0; turn < loop.index.steps; ++turn) {
        const Matrix sums = is_gru() ? scratch.products : loop.at(saved.gates, turn);
        const int carried = loop.carried(turn);
        const int starting = from_zero ? 0 : loop.running(turn) - carried;
        if (turn > 0) {
          multiply({.a = loop.before(op.y, turn),
                    .b = loop.own_rows(op.weights.recurrent),
                    .transpose_b = true,
                    .c = sums.row_range(0, carried),
                    .accumulate = !is_gru()});
        }
        if (starting > 0) {
          multiply({.a = loop.own_cols(scratch.initial_hidden).row_range(carried, starting),
                    .b = loop.own_rows(op.weights.recurrent),
                    .transpose_b = true,
                    .c = sums.row_range(carried, starting),
                    .accumulate = !is_gru()});
        }
        run_cell(op, loop, turn, saved, sums.row_range(0, carried + starting));
      }
    }
  }

  void backward(const LstmBackward& op) override {
    const LstmForward& pass = op.pass;
    const auto saved = carve<Saved>(pass.saved, shape_, pass.layout.host);
    const auto scratch = carve<BackwardScratch>(pass.scratch, shape_, pass.layout.host);
    launch(PreviousHidden{pass.layout, shape_.directions, pass.y, scratch.previous_hidden, pass.initial.hidden},
           stream_);

    for (int direction = 0; direction < shape_.directions; ++direction) {
      const TimeLoop loop{pass.layout.host, direction, shape_.directions};
      backpropagate(op, loop, saved, scratch);
      multiply({.a = loop.own_cols(scratch.d_products),
                .transpose_a = true,
                .b = loop.own_cols(scratch.previous_hidden),
                .c = loop.own_rows(op.gradients.recurrent),
                .accumulate = op.accumulate});
    }
    multiply(
        {.a = scratch.d_gates, .transpose_a = true, .b = pass.x, .c = op.gradients.input, .accumulate = op.accumulate});
    launch(ColumnSum{scratch.d_gates, op.gradients.input_bias, op.accumulate}, stream_);
    launch(ColumnSum{scratch.d_products, op.gradients.recurrent_bias, op.accumulate}, stream_);
    if (op.dx.present()) multiply({.a = scratch.d_gates, .b = pass.weights.input, .c = op.dx});
  }

 private:
  bool is_gru() const { return shape_.cell == CellKind::gru; }

  PreviousState previous_state(const LstmForward& op, const TimeLoop& loop, int turn, const Saved& saved) const {
    return {loop.before(saved.states, turn), loop.own_cols(is_gru() ? op.initial.hidden : op.initial.cells)};
  }

  void run_cell(const LstmForward& op, const TimeLoop& loop, int turn, const Saved& saved, ConstMatrix products) {
    if (is_gru()) {
      return launch(GruCell{.gates = loop.at(saved.gates, turn),
                            .products = products,
                            .bias = loop.own_cols(op.weights.recurrent_bias),
                            .previous = previous_state(op, loop, turn, saved),
                            .recurrent_candidate = loop.at(saved.recurrent_candidates, turn),
                            .state = loop.at(saved.states, turn),
                            .hidden = loop.at(op.y, turn),
                            .last = loop.own_cols(op.last.hidden)},
                    stream_);
    }
    launch(LstmCell{.gates = loop.at(saved.gates, turn),
                    .bias = loop.own_cols(op.weights.recurrent_bias),
                    .previous_cells = previous_state(op, loop, turn, saved),
                    .cells = loop.at(saved.states, turn),
                    .hidden = loop.at(op.y, turn),
                    .last = {loop.own_cols(op.last.hidden), loop.own_cols(op.last.cells)}},
           stream_);
  }

  // Backpropagation through time: fills this direction's columns of d_gates, d_products and d_initial.
  void backpropagate(const LstmBackward& op, const TimeLoop& loop, const Saved& saved, const BackwardScratch& scratch) {
    copy_or_zero(loop.own_cols(op.d_last.hidden), scratch.d_hidden);
    if (!is_gru()) copy_or_zero(loop.own_cols(op.d_last.cells), scratch.d_cells);
    for (int turn = loop.index.steps - 1; turn >= 0; --turn) {
      run_cell_backward(op, loop, turn, saved, scratch);
      const int rows = op.d_initial.hidden.present() ? loop.running(turn) : loop.carried(turn);
      if (rows == 0) break;
      multiply({.a = loop.at(scratch.d_products, turn).row_range(0, rows),
                .b = loop.own_rows(op.pass.weights.recurrent),
                .c = scratch.d_hidden.row_range(0, rows),
                .accumulate = is_gru()});
    }
    const auto [d_hidden, d_cells] = op.d_initial;
    if (d_hidden.present()) launch(Convert{.from = scratch.d_hidden, .to = loop.own_cols(d_hidden)}, stream_);
    if (d_cells.present()) launch(Convert{.from = scratch.d_cells, .to = loop.own_cols(d_cells)}, stream_);
  }

  void run_cell_backward(const LstmBackward& op, const TimeLoop& loop, int turn, const Saved& saved,
                         const BackwardScratch& scratch) {
    const Matrix d_hidden = scratch.d_hidden.row_range(0, loop.running(turn));
    if (is_gru()) {
      return launch(GruCellBackward{.gates = loop.at(saved.gates, turn),
                                    .previous = previous_state(op.pass, loop, turn, saved),
                                    .recurrent_candidate = loop.at(saved.recurrent_candidates, turn),
                                    .dy = loop.at(op.dy, turn),
                                    .d_hidden = d_hidden,
                                    .d_gates = loop.at(scratch.d_gates, turn),
                                    .d_products = loop.at(scratch.d_products, turn)},
                    stream_);
    }
    launch(LstmCellBackward{.gates = loop.at(saved.gates, turn),
                            .previous_cells = previous_state(op.pass, loop, turn, saved),
                            .cells = loop.at(saved.states, turn),
                            .dy = loop.at(op.dy, turn),
                            .d_hidden = d_hidden,
                            .d_cells = scratch.d_cells.row_range(0, loop.running(turn)),
                            .d_gates = loop.at(scratch.d_gates, turn)},
           stream_);
  }

  void copy_or_zero(ConstMatrix from, Matrix to) {
    if (from.present()) return launch(Convert{.from = from, .to = to}, stream_);
    stream_.zero(to.data, to.bytes());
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
