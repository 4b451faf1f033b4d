#pragma once

#include <vector>

#include "engine/memory/tensor.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

// The sequences of one forward and backward pass, packed, on the device.
struct Batch {
  Packing packing;
  PackedLayout layout;
  Matrix inputs;   // a row a token, in the operand type
  Matrix targets;  // a row a token or a row a slot: fp32 values, or one i32 label
  Buffer uploaded;
  Buffer generated;
};

// This rank's part of one step.
struct StepBatches {
  std::vector<Batch> micro_batches;  // none if the step has fewer samples than there are ranks
  // Over all ranks. Each rank works these out for itself, since it knows the whole batch.
  Index sequences = 0;
  Index tokens = 0;
  Index targets = 0;
};

}  // namespace lockstep
