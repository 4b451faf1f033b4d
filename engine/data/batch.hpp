#pragma once

#include <vector>

#include "engine/memory/tensor.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

// The sequences of one forward and backward pass, packed, on the device.
struct Batch {
  Packing packing;
  PackedLayout layout;
  Matrix inputs;                         // a row a token, in the operand type
  Matrix targets;                        // a row a token or a row a slot: fp32 values, or one i32 label
  const Index* step = nullptr;           // the step's number, on the device
  const Index* known_targets = nullptr;  // StepBatches::targets on the device, if the data has missing ones
  Buffer uploaded;
  Buffer generated;
};

// What a rank trained on, and what making it cost the host.
struct ShareWork {
  Index samples = 0;
  Index tokens = 0;
  int longest = 0;
  Index excess_tokens = 0;     // of the largest share, over the largest of a split by work
  std::vector<Index> ids;      // in a rehearsal, those of all ranks
  bool prefetched = true;      // it was made on another thread than the one that queues the steps
  bool drawn_on_host = false;  // although the device could have made it
  double fill_ms = 0;
  double fill_cpu_ms = 0;
  double copy_call_ms = 0;  // long if the driver had to stage the copy
  std::size_t copied_bytes = 0;
  std::size_t padding_bytes = 0;  // copied beyond what the batch needs
};

// This rank's part of one step.
struct StepBatches {
  Index step = 0;  // from 0
  ShareWork work;
  std::vector<Batch> micro_batches;  // none if the step has fewer samples than there are ranks
  // Over all ranks. Each rank works these out for itself, since it knows the whole batch.
  Index sequences = 0;
  Index tokens = 0;
  Index targets = 0;  // values or labels, without those that are missing
};

}  // namespace lockstep
