// What the host needs to know of the compiled `tiled` kernels.
#pragma once

#include "kernels/lstm/fused/recurrence.hpp"
#include "kernels/lstm/fused/tiled/plan.hpp"

namespace lockstep::fused::tiled {

constexpr int kCounterStride = 32;  // each has a cache line of its own

// Each tile of each direction that runs has two messages, for odd and for even steps, which hold its next operand.
struct Arguments : RecurrenceArguments {
  Plan plan;
  int first_direction = 0;
  unsigned* counters = nullptr;   // [direction][tile], zeroed: the warps that have written to a message
  std::byte* messages = nullptr;  // [direction][tile][2][panel]
  std::byte* parked = nullptr;    // states or their gradients: [tile][direction][block][piece][thread]
  // These are for backward alone.
  float* inverse_scales = nullptr;  // [direction][tile][2][block][member]
  std::byte* mailboxes = nullptr;   // for partial sums, zeroed: [block of the grid][worker][2][sender][piece][thread]
};

const void* kernel_for(Pass pass, Precision precision);

void arrange_weights(Geometry geometry, ConstMatrix weights, std::byte* arranged, CudaStream& stream);

}  // namespace lockstep::fused::tiled
