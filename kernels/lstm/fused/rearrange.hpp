// Moves weights into the fused kernels' padded order, and their gradients back. Each is one pass over the weights.
#pragma once

#include "kernels/lstm/fused/geometry.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep::fused {

// W_ih [gate_rows, inputs] -> [gate_cols, at least inputs], padded with zeros.
void interleave_gates(Geometry geometry, ConstMatrix weights, Matrix interleaved, CudaStream& stream);

// W_hh -> [direction][block][chunk][fragment][thread] x 16 bytes: a thread's registers, ready to load.
std::size_t fragment_bytes(Geometry geometry);
void arrange_fragments(Geometry geometry, Pass pass, ConstMatrix weights, std::byte* fragments, CudaStream& stream);

struct InterleavedGradients {
  ConstMatrix input;       // [gate_cols, at least inputs]
  ConstMatrix recurrent;   // [gate_cols, padded]
  ConstMatrix bias_parts;  // [any, gate_cols], to be summed
};

void restore_gradients(Geometry geometry, const InterleavedGradients& from, const LstmTensors<Matrix>& to,
                       bool accumulate, CudaStream& stream);

}  // namespace lockstep::fused
