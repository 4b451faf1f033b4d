#pragma once

#include "kernels/runtime/cuda/elementwise.cuh"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

// The columns that one lane of a token's warp takes: `for (Index col = first; col < cols; col += kTokenStride)`.
constexpr int kTokenStride = kWarpThreads * kQuad;

template <class Body>
struct AtToken {
  PackedIndex index;
  Body body;
  __device__ void operator()(Index row, Index lane) const {
    body(row, index.place(static_cast<int>(row)), lane * kQuad);
  }
};

// Calls body(row, place, first column) with one warp for each token, so that a row's place is looked up once. Fewer
// lanes suit narrow rows, and have a stride of `lanes * kQuad`.
template <class Body>
void for_each_token(CudaStream& stream, const char* name, const PackedIndex& index, Body body,
                    int lanes = kWarpThreads) {
  for_each_element(stream, name, index.tokens, lanes, AtToken<Body>{index, body});
}

}  // namespace lockstep
