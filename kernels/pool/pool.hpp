// Turns an LSTM's output at every step into one row for each sequence. Bound by memory bandwidth.
#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

enum class Pooling {
  mean,  // over the sequence's own steps
  last,  // each direction's final state: forward at the last step, reverse at step 0
  none,  // an output for each step, so nothing is pooled
};

constexpr const char* name_of(Pooling pooling) {
  return pooling == Pooling::mean ? "mean" : pooling == Pooling::last ? "last" : "none";
}

// steps [tokens, cols] -> pooled [sequences, cols], by slot. Columns from `forward_cols` on are the reverse direction.
struct Pool {
  Pooling pooling = Pooling::mean;
  PackedLayout layout;
  Index forward_cols = 0;
  ConstMatrix steps;
  Matrix pooled;

  void validate() const {
    require(pooling != Pooling::none && steps.rows == layout.host.tokens && pooled.rows == layout.host.sequences &&
                steps.cols == pooled.cols,
            "Pool: a row a token becomes a row a sequence");
  }
};

// Writes every element of d_steps.
struct PoolBackward {
  Pooling pooling = Pooling::mean;
  PackedLayout layout;
  Index forward_cols = 0;
  ConstMatrix d_pooled;
  Matrix d_steps;

  void validate() const {
    require(pooling != Pooling::none && d_steps.rows == layout.host.tokens && d_pooled.rows == layout.host.sequences &&
                d_steps.cols == d_pooled.cols,
            "PoolBackward: a row a sequence becomes a row a token");
  }
};

// How much one step of a sequence counts towards its pooled row.
LOCKSTEP_HOST_DEVICE inline float pooling_weight(Pooling pooling, bool reverse, int step, int length) {
  if (pooling == Pooling::mean) return 1.0F / static_cast<float>(length);
  return step == (reverse ? 0 : length - 1) ? 1.0F : 0.0F;
}

void run_on_cpu(const Pool& op, int threads);
void run_on_cuda(const Pool& op, CudaStream& stream);
void run_on_cpu(const PoolBackward& op, int threads);
void run_on_cuda(const PoolBackward& op, CudaStream& stream);

}  // namespace lockstep
