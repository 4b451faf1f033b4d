// A solution of the lab on a layer's backward.
#include <lockstep_labs.hpp>

namespace {

using namespace lockstep;

template <class AnyMatrix>
auto& at(const AnyMatrix& matrix, Index row, Index col) {
  require(row >= 0 && row < matrix.rows && col >= 0 && col < matrix.cols, "at() stays within its matrix");
  return *matrix.template at<float>(row, col);
}

void clear(Matrix matrix) {
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index col = 0; col < matrix.cols; ++col) at(matrix, row, col) = 0;
  }
}

void backward(const LinearBackward& op, ConstMatrix y) {
  if (!op.accumulate) {
    clear(op.d_weight);
    clear(op.d_bias);
  }
  if (op.dx.present()) clear(op.dx);

  for (Index r = 0; r < y.rows; ++r) {
    for (Index o = 0; o < y.cols; ++o) {
      const float dz = at(op.dy, r, o) * (1 - at(y, r, o) * at(y, r, o));
      at(op.d_bias, 0, o) += dz;
      for (Index i = 0; i < op.x.cols; ++i) at(op.d_weight, o, i) += dz * at(op.x, r, i);
      if (!op.dx.present()) continue;
      for (Index i = 0; i < op.x.cols; ++i) at(op.dx, r, i) += dz * at(op.weight, o, i);
    }
  }
}

}  // namespace

LOCKSTEP_LAB(backward, backward);
