// The elementwise part of an LSTM or a GRU, for one time step of one direction: one row for each running sequence.
#pragma once

#include "kernels/lstm/lstm.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep {

// The fp32 state that a time step starts from.
struct PreviousState {
  ConstMatrix carried;  // [at most rows, H], from the step before
  ConstMatrix initial;  // [at least rows, H]: further rows start their sequence here, from zero if this is absent

  // The matrix that has this row, which may be an absent one.
  LOCKSTEP_HOST_DEVICE const ConstMatrix& source(Index row) const { return row < carried.rows ? carried : initial; }
};

struct LstmCell {
  Matrix gates;      // [rows, 4 H] fp32: W x + W h + one bias on the way in, the activations on the way out
  ConstMatrix bias;  // [1, 4 H]: the other bias
  PreviousState previous_cells;
  Matrix cells;            // [rows, H] fp32
  Matrix hidden;           // [rows, H]
  LstmState<Matrix> last;  // [at least rows, H]: every step overwrites its rows

  void validate() const {
    require(gates.rows == cells.rows && gates.cols == kGates * cells.cols && hidden.same_shape(cells) &&
                previous_cells.carried.rows <= cells.rows,
            "LstmCell: the shapes agree");
  }
};

struct LstmCellBackward {
  ConstMatrix gates;  // the activations
  PreviousState previous_cells;
  ConstMatrix cells;
  ConstMatrix dy;        // from the layer above
  ConstMatrix d_hidden;  // [rows, H] fp32, from the step after
  Matrix d_cells;        // [rows, H] fp32: from the step after on the way in, for the step before on the way out
  Matrix d_gates;        // [rows, 4 H], with respect to the gates before activation

  void validate() const {
    require(gates.same_shape(d_gates) && gates.rows == cells.rows && dy.same_shape(cells) &&
                d_cells.same_shape(cells) && d_hidden.same_shape(cells) && previous_cells.carried.rows <= cells.rows,
            "LstmCellBackward: the shapes agree");
  }
};

constexpr int kGruGates = gates_of(CellKind::gru);

struct GruCell {
  Matrix gates;          // [rows, 3 H] fp32: W_ih x + b_ih on the way in, the activations on the way out
  ConstMatrix products;  // [at most rows, 3 H] fp32: W_hh h, which is zero in further rows
  ConstMatrix bias;      // [1, 3 H]: b_hh
  PreviousState previous;
  Matrix recurrent_candidate;  // [rows, H] fp32: n', for backward
  Matrix state;                // [rows, H] fp32: h before it is rounded
  Matrix hidden;               // [rows, H]
  Matrix last;                 // optional, [at least rows, H]: every step overwrites its rows

  void validate() const {
    require(gates.rows == state.rows && gates.cols == kGruGates * state.cols && hidden.same_shape(state) &&
                recurrent_candidate.same_shape(state) && products.rows <= state.rows &&
                previous.carried.rows <= state.rows,
            "GruCell: the shapes agree");
  }
};

struct GruCellBackward {
  ConstMatrix gates;  // the activations
  PreviousState previous;
  ConstMatrix recurrent_candidate;
  ConstMatrix dy;
  // [rows, H] fp32: from the step after on the way in, and on the way out the part that does not pass through W_hh.
  Matrix d_hidden;
  Matrix d_gates;     // [rows, 3 H], with respect to r, z and n
  Matrix d_products;  // [rows, 3 H], with respect to r', z' and n'

  void validate() const {
    require(gates.same_shape(d_gates) && gates.same_shape(d_products) && gates.rows == dy.rows &&
                d_hidden.same_shape(dy) && recurrent_candidate.same_shape(dy) && previous.carried.rows <= dy.rows,
            "GruCellBackward: the shapes agree");
  }
};

// Lines up each token with the h that it was computed from, so that W_hh's gradient is one product over all tokens.
// A sequence's first token gets its initial state.
struct PreviousHidden {
  PackedLayout layout;
  int directions = 1;
  ConstMatrix y;
  Matrix previous;
  ConstMatrix initial;  // a row for each slot; zeros if it is absent

  // The row of y that came before a token, or -1.
  LOCKSTEP_HOST_DEVICE int source_row(TokenPlace at, int direction) const {
    const int step = direction == 0 ? at.step - 1 : at.step + 1;
    return at.slot < layout.device.width(step) ? layout.device.row(at.slot, step) : -1;
  }

  void validate() const {
    require(y.rows == layout.host.tokens && previous.same_shape(y), "PreviousHidden: both matrices have a row a token");
  }
};

void run_on_cpu(const LstmCell& op, int threads);
void run_on_cuda(const LstmCell& op, CudaStream& stream);
void run_on_cpu(const LstmCellBackward& op, int threads);
void run_on_cuda(const LstmCellBackward& op, CudaStream& stream);
void run_on_cpu(const GruCell& op, int threads);
void run_on_cuda(const GruCell& op, CudaStream& stream);
void run_on_cpu(const GruCellBackward& op, int threads);
void run_on_cuda(const GruCellBackward& op, CudaStream& stream);
void run_on_cpu(const PreviousHidden& op, int threads);
void run_on_cuda(const PreviousHidden& op, CudaStream& stream);

}  // namespace lockstep
