#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/runtime/random.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

// Zeroes a share `rate` of a packed batch and scales the rest by 1 / (1 - rate). Bound by memory bandwidth.
//
// The mask is a hash of (key, sample, step, column) and is never stored. So the backward pass is this same operation
// on the gradient, and a sample gets the same mask on whichever rank it lands. `to` may be `from`.
struct Dropout {
  PackedLayout layout;
  RandomKey key;
  float rate = 0;
  ConstMatrix from;
  Matrix to;
  // If the step's number is given, in device memory, the key is key.child(*step).child(layer).
  const Index* step = nullptr;
  int layer = 0;

  LOCKSTEP_HOST_DEVICE RandomKey key_of(TokenPlace at) const {
    return (step != nullptr ? key.child(*step).child(layer) : key).child(layout.device.ids[at.slot]).child(at.step);
  }

  LOCKSTEP_HOST_DEVICE float factor(RandomKey token, Index col) const {
    return token.uniform(static_cast<std::uint32_t>(col)) < rate ? 0.0F : 1 / (1 - rate);
  }

  void validate() const {
    require(from.same_shape(to) && from.rows == layout.host.tokens, "Dropout: both matrices have a row a token");
    require(rate >= 0 && rate < 1, "Dropout: the rate is in [0, 1)");
  }
};

void run_on_cpu(const Dropout& op, int threads);
void run_on_cuda(const Dropout& op, CudaStream& stream);

}  // namespace lockstep
