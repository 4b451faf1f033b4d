#include "capi/staged_tensors.hpp"

namespace lockstep::capi {
namespace {

constexpr int kMatrices = 2;  // they come before the biases

}  // namespace

StagedWeights::StagedWeights(Carver& memory, const LayerForm& form, DType matrix_type)
    : form_(form), matrices_in_place_(form.shape.directions == 1 && form.weight_type == matrix_type) {
  const Index rows = form.shape.gate_rows();
  const auto matrix = [&](Index cols) {
    return matrices_in_place_ ? Matrix{nullptr, matrix_type, rows, cols} : memory.matrix(matrix_type, rows, cols);
  };
  stacked_ = {matrix(form.shape.inputs), matrix(form.shape.hidden), memory.matrix(DType::f32, 1, rows),
              memory.matrix(DType::f32, 1, rows)};
}

// Calls copy(the caller's tensor, its part of ours), each as one row. A bias that the caller lacks has no columns.
template <class Byte, class Pointer, class Copy>
LstmTensors<BasicMatrix<Byte>> StagedWeights::stage(const Pointer* callers, const Copy& copy) const {
  const int directions = form_.shape.directions;
  const int per_direction = form_.has_biases ? 2 * kMatrices : kMatrices;
  for (int each = 0; each < directions * per_direction; ++each) {
    if (callers[each] == nullptr) throw InputError("a weight or its gradient has no memory");
  }
  const auto staged = [&](int kind) -> BasicMatrix<Byte> {
    const Matrix& stacked = stacked_.at(kind);
    if (kind < kMatrices && matrices_in_place_) {
      return {static_cast<Byte*>(callers[kind]), stacked.dtype, stacked.rows, stacked.cols};
    }
    const Matrix by_direction = stacked.reshaped(directions, stacked.size() / directions);
    for (int direction = 0; direction < directions; ++direction) {
      BasicMatrix<Byte> theirs{nullptr, form_.weight_type, 1, 0};
      if (kind < per_direction) {
        theirs = {static_cast<Byte*>(callers[direction * per_direction + kind]), theirs.dtype, 1, by_direction.cols};
      }
      copy(theirs, by_direction.row_range(direction, 1));
    }
    return stacked;
  };
  return {staged(0), staged(1), staged(2), staged(3)};
}

LstmTensors<ConstMatrix> StagedWeights::read(const void* const* weights, ConvertSeveral& before) const {
  return stage<const std::byte>(weights, [&](ConstMatrix theirs, Matrix ours) { before.add(theirs, ours); });
}

LstmTensors<Matrix> StagedWeights::write(void* const* gradients, ConvertSeveral& after) const {
  return stage<std::byte>(gradients, [&](Matrix theirs, Matrix ours) {
    if (theirs.present()) after.add(ours, theirs);
  });
}

StagedState::StagedState(Carver& memory, const LayerForm& form, int sequences) : form_(form) {
  const auto matrix = [&] { return memory.matrix(DType::f32, sequences, form.shape.outputs()); };
  wide_ = {matrix(), form.shape.cell == CellKind::lstm ? matrix() : Matrix{}};
}

// Calls copy(one direction of the caller's tensor, its columns of ours).
template <class Byte, class Pointer, class Copy>
LstmState<BasicMatrix<Byte>> StagedState::stage(const Pointer* callers, const Copy& copy) const {
  const Index hidden = form_.shape.hidden;
  const int directions = form_.shape.directions;
  const auto staged = [&](int kind) -> BasicMatrix<Byte> {
    const Matrix& wide = wide_.at(kind);
    if (callers[kind] == nullptr || !wide.present()) return {};
    const BasicMatrix<Byte> theirs{static_cast<Byte*>(callers[kind]), form_.value_type(), directions * wide.rows,
                                   hidden};
    for (int direction = 0; direction < directions; ++direction) {
      copy(theirs.row_range(direction * wide.rows, wide.rows), wide.col_range(direction * hidden, hidden));
    }
    return wide;
  };
  return {staged(0), staged(1)};
}

LstmState<ConstMatrix> StagedState::read(const void* const* state, ConvertSeveral& before) const {
  return stage<const std::byte>(state, [&](ConstMatrix theirs, Matrix ours) { before.add(theirs, ours); });
}

LstmState<Matrix> StagedState::write(void* const* state, ConvertSeveral& after) const {
  return stage<std::byte>(state, [&](Matrix theirs, Matrix ours) { after.add(ours, theirs); });
}

}  // namespace lockstep::capi
