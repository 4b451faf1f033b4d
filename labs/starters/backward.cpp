// A layer's backward. The lab's page is docs/course/labs/backward.md.
// Check this file with `lockstep lab check FILE`.
#include <lockstep_labs.hpp>
#include <vector>

namespace {

using namespace lockstep;

// One element of a matrix, to read or to write: at(op.dx, row, col) = 0. Index is a 64-bit integer.
template <class AnyMatrix>
auto& at(const AnyMatrix& matrix, Index row, Index col) {
  require(row >= 0 && row < matrix.rows && col >= 0 && col < matrix.cols, "at() stays within its matrix");
  return *matrix.template at<float>(row, col);
}

// Forward has computed, for each row r of the batch and each output o:
//
//   y(r, o) = tanh(bias(0, o) + the sum over i of x(r, i) * weight(o, i))
//
// You get               Its .rows and .cols     You write      Of the same shape as
//   op.x                rows, inputs              op.dx          x, but only if op.dx.present()
//   op.weight           outputs, inputs           op.d_weight    weight
//   y                   rows, outputs             op.d_bias      bias: 1 row, and a column for each output
//   op.dy               rows, outputs
//
// dy(r, o) is the derivative of the loss by y(r, o). What you write holds old values at first. If op.accumulate is
// set, add to those of d_weight and d_bias. Otherwise replace them. Always replace those of dx.
void backward([[maybe_unused]] const LinearBackward& op, [[maybe_unused]] ConstMatrix y) {
  // TODO 1: from dy and y, find dz, the derivative of the loss by what went into tanh.

  // TODO 2: d_bias.

  // TODO 3: d_weight.

  // TODO 4: dx.
}

}  // namespace

LOCKSTEP_LAB(backward, backward);
