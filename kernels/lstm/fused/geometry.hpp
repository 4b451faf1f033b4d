// How all fused kernels see a layer. This is plain arithmetic, so it is tested without a GPU.
//
//   sums     Every cell works from four sums, each of a row of W_ih x, a row of W_hh h, or both. An LSTM's are its
//            gates. A GRU's are r, z, and the two parts of n, which it needs apart.
//   blocks   A block owns 32 hidden units, with all four sums of each.
//   planes   The recurrent product is always done on 16-bit numbers. An fp32 value takes two, a high and a low part.
#pragma once

#include "kernels/lstm/lstm.hpp"

namespace lockstep::fused {

constexpr int kSums = 4;
constexpr int kBlockUnits = 32;

using Pass = LstmPass;

// No collective runs beside the forward pass, so that has the whole GPU.
inline int multiprocessors_for(Pass pass, const DeviceInfo& limits) {
  return limits.multiprocessors - (pass == Pass::backward ? limits.reserved_in_backward : 0);
}

LOCKSTEP_HOST_DEVICE constexpr bool is_narrow(Precision precision) { return size_of(operand_type(precision)) == 2; }
LOCKSTEP_HOST_DEVICE constexpr int planes_of(Precision precision) { return precision == Precision::fp32 ? 2 : 1; }

struct Geometry {
  int hidden = 0;
  int directions = 0;
  CellKind cell = CellKind::lstm;
  Precision precision = Precision::bf16;

  // The elements in 16 bytes. cuBLAS is several times slower on rows that are no multiple of that.
  LOCKSTEP_HOST_DEVICE int alignment() const { return is_narrow(precision) ? 8 : 4; }
  // Units past `hidden` have zero weights, so their h and their gradients stay zero.
  LOCKSTEP_HOST_DEVICE int padded() const { return (hidden + alignment() - 1) & -alignment(); }
  LOCKSTEP_HOST_DEVICE int planes() const { return planes_of(precision); }
  LOCKSTEP_HOST_DEVICE int gates() const { return gates_of(cell); }
  // An LSTM carries c in fp32 from step to step, and a GRU h itself.
  LOCKSTEP_HOST_DEVICE bool state_is_hidden() const { return cell == CellKind::gru; }

  // The gate of W_ih or W_hh that feeds a sum, or -1.
  LOCKSTEP_HOST_DEVICE int input_gate(int sum) const { return sum < gates() ? sum : -1; }
  LOCKSTEP_HOST_DEVICE int recurrent_gate(int sum) const {
    if (sum == kSums - 1) return gates() - 1;
    return sum < gates() - 1 ? sum : -1;
  }
  // A row of PyTorch's weights, or -1.
  LOCKSTEP_HOST_DEVICE int weight_row(int direction, int gate, int unit) const {
    return gate >= 0 && unit < hidden ? (direction * gates() + gate) * hidden + unit : -1;
  }

  // A token's sums are in the order of W_ih's rows, so that products with it need no reordering. Those without an input
  // come after all others.
  LOCKSTEP_HOST_DEVICE int gate_cols() const { return directions * gates() * padded(); }
  LOCKSTEP_HOST_DEVICE int sum_cols() const { return directions * kSums * padded(); }
  LOCKSTEP_HOST_DEVICE int first_col(int direction, int sum) const {
    return sum < gates() ? (direction * gates() + sum) * padded() : gate_cols() + direction * padded();
  }
};

inline Geometry geometry_of(const LstmShape& shape) {
  return {static_cast<int>(shape.hidden), shape.directions, shape.cell, shape.precision};
}

// The first of two weights that share a 32-bit word of an operand. The second is the next along the product's
// inner dimension: the next source in forward, and the next unit in backward.
struct WeightPlace {
  int unit = 0;  // whose sum this weight feeds
  int sum = 0;
  int source = 0;  // the unit of h that it multiplies
  int plane = 0;
};

}  // namespace lockstep::fused
