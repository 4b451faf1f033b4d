// The elementwise part of an LSTM, for one time step of one direction: one row for each running sequence.
#pragma once

#include "kernels/lstm/lstm.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep {

struct LstmCell {
  Matrix gates;                // [rows, 4 H] fp32: W x + W h + one bias on the way in, the activations on the way out
  ConstMatrix bias;            // [1, 4 H]: the other bias
  ConstMatrix previous_cells;  // [at most rows, H] fp32; further rows start their sequence here, from zero
  Matrix cells;                // [rows, H] fp32
  Matrix hidden;               // [rows, H]

  void validate() const {
    require(gates.rows == cells.rows && gates.cols == kGates * cells.cols && hidden.same_shape(cells) &&
                previous_cells.rows <= cells.rows,
            "LstmCell: the shapes agree");
  }
};

struct LstmCellBackward {
  ConstMatrix gates;  // the activations
  ConstMatrix previous_cells;
  ConstMatrix cells;
  ConstMatrix dy;        // from the layer above
  ConstMatrix d_hidden;  // [at most rows, H] fp32, from the step after; further rows end their sequence here
  Matrix d_cells;        // [rows, H] fp32: from the step after on the way in, for the step before on the way out
  Matrix d_gates;        // [rows, 4 H], with respect to the gates before activation

  void validate() const {
    require(gates.same_shape(d_gates) && gates.rows == cells.rows && dy.same_shape(cells) &&
                d_cells.same_shape(cells) && previous_cells.rows <= cells.rows && d_hidden.rows <= cells.rows,
            "LstmCellBackward: the shapes agree");
  }
};

// Lines up each token with the h that it was computed from, so that W_hh's gradient is one product over all tokens.
// A sequence's first token gets zeros.
struct PreviousHidden {
  PackedLayout layout;
  int directions = 1;
  ConstMatrix y;
  Matrix previous;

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
void run_on_cpu(const PreviousHidden& op, int threads);
void run_on_cuda(const PreviousHidden& op, CudaStream& stream);

}  // namespace lockstep
