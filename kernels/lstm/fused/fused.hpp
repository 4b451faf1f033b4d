// The two fast variants. Each does a layer's whole recurrence, both directions and all steps, in one launch, with W_hh
// on chip. They share everything but how the blocks of a group exchange h.
#pragma once

#include <array>

#include "kernels/lstm/fused/geometry.hpp"
#include "kernels/lstm/implementations.hpp"

namespace lockstep::fused {

struct RecurrenceArguments {
  Geometry geometry;
  Wave wave;
  PackedIndex index;
  const std::byte* fragments = nullptr;  // W_hh in the order that the threads of this pass hold it
  // [tokens, gate_cols] bf16. Forward turns W_ih x into the activations, and backward those into their gradients.
  std::byte* gates = nullptr;
  // The state that each token started from, [tokens, directions * padded]: c in fp32 and h in bf16.
  float* previous_cells = nullptr;
  std::byte* previous_hidden = nullptr;
  const float* input_bias = nullptr;
  const float* recurrent_bias = nullptr;
  std::byte* y = nullptr;          // forward: [tokens, directions * even]
  const std::byte* dy = nullptr;   // backward: likewise
  float* bias_parts = nullptr;     // backward: [groups of all waves, gate_cols]
  std::byte* mailboxes = nullptr;  // zeroed
};

class Recurrence : public Immovable {
 public:
  Recurrence(Geometry geometry, const DeviceInfo& limits)
      : resident_groups_{multiprocessors_for(Pass::forward, limits) / geometry.blocks(),
                         multiprocessors_for(Pass::backward, limits) / geometry.blocks()} {}
  // Device memory through which the blocks communicate.
  virtual std::size_t mailbox_bytes(Pass pass, const Wave& wave) const = 0;
  virtual void run(Pass pass, const RecurrenceArguments& arguments, CudaStream& stream) = 0;

  // How many groups of blocks the GPU holds at once.
  int& resident_groups(Pass pass) { return resident_groups_.at(static_cast<std::size_t>(pass)); }

 private:
  std::array<int, 2> resident_groups_;
};

// Adds the large matrix products that make a recurrence into a layer.
std::unique_ptr<LstmKernel> make_layer(const LstmShape& shape, std::unique_ptr<Recurrence> recurrence,
                                       CudaStream& stream);

}  // namespace lockstep::fused
