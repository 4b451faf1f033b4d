// The kernels stack the two directions' weights, and keep biases, states and the weights' gradients in fp32. The caller
// has a tensor for each direction, in types of its own. These classes hold the copies, and list the conversions.
#pragma once

#include <array>

#include "capi/lockstep.h"
#include "kernels/lstm/lstm.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/staging/staging.hpp"

namespace lockstep::capi {

struct LayerForm {
  LstmShape shape;
  DType weight_type = DType::f32;
  bool has_biases = true;

  DType value_type() const { return operand_type(shape.precision); }
};

// The weights, or their gradients. A matrix that already has the kernels' form is used where it is.
class StagedWeights {
 public:
  StagedWeights(Carver& memory, const LayerForm& form, DType matrix_type);

  LstmTensors<ConstMatrix> read(const void* const* weights, ConvertSeveral& before) const;
  LstmTensors<Matrix> write(void* const* gradients, ConvertSeveral& after) const;

 private:
  template <class Byte, class Pointer, class Copy>
  LstmTensors<BasicMatrix<Byte>> stage(const Pointer* callers, const Copy& copy) const;

  const LayerForm& form_;
  bool matrices_in_place_;
  std::array<Matrix, 4> stacked_;  // in the order of LstmTensors
};

// A state, or its gradient. What the caller leaves out is absent in the result.
class StagedState {
 public:
  StagedState(Carver& memory, const LayerForm& form, int sequences);

  LstmState<ConstMatrix> read(const void* const* state, ConvertSeveral& before) const;
  LstmState<Matrix> write(void* const* state, ConvertSeveral& after) const;

 private:
  template <class Byte, class Pointer, class Copy>
  LstmState<BasicMatrix<Byte>> stage(const Pointer* callers, const Copy& copy) const;

  const LayerForm& form_;
  std::array<Matrix, 2> wide_;  // in the order of LstmState
};

}  // namespace lockstep::capi
