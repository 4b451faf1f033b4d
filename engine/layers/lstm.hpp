#pragma once

#include "engine/layers/context.hpp"
#include "engine/memory/parameter_store.hpp"
#include "kernels/lstm/lstm.hpp"

namespace lockstep {

// Layer number `depth` of PyTorch's nn.LSTM, with parameters such as NAME.weight_ih_l0 and NAME.bias_hh_l0_reverse.
class LstmLayer {
 public:
  struct Pass {
    ConstMatrix x;  // the caller keeps it alive until backward
    Tensor y;
    Buffer saved;
  };

  LstmLayer(ParameterStore& store, const std::string& name, int depth, const LstmShape& shape,
            std::unique_ptr<LstmKernel> kernel);

  int layer() const { return layer_; }
  Pass forward(const PackedLayout& layout, ConstMatrix x, const Context& context) const;
  // Returns dx, or an empty tensor if that is not wanted.
  Tensor backward(const PackedLayout& layout, Pass pass, ConstMatrix dy, bool wants_dx, const Context& context) const;

 private:
  LstmForward arguments(const PackedLayout& layout, const Pass& pass, const Buffer& scratch) const;

  ParameterStore& store_;
  int layer_;
  LstmShape shape_;
  std::unique_ptr<LstmKernel> kernel_;
  LstmTensors<ParameterId> ids_;
};

}  // namespace lockstep
