// A block's share of an attention pass: 32 steps of one sequence, and one chunk of their result's columns.
#pragma once

#include <climits>

#include "kernels/attention/tiles.cuh"

namespace lockstep::attention {

// The grid is (slot and tile, chunk, side).
class Block {
 public:
  __device__ explicit Block(const PackedIndex& index)
      : index_(index),
        slot_(blockIdx.x / ceil_div(index.steps, kTileSteps)),
        first_(blockIdx.x % ceil_div(index.steps, kTileSteps) * kTileSteps),
        length_(index.lengths[slot_]) {}

  __device__ int first() const { return first_; }
  __device__ int length() const { return length_; }
  // Negative past the sequence's end.
  __device__ int row(int step) const { return step < length_ ? __ldg(index_.offsets + step) + slot_ : -1; }
  // The block's own chunk comes last, so that it is still in shared memory once the scores are whole.
  __device__ static int chunk(unsigned turn) { return (blockIdx.y + 1 + turn) % gridDim.y; }
  // Whether the block's own steps must be read, or are there from the tile before.
  __device__ static bool reads_own(int other_first) { return other_first == 0 || gridDim.y > 1; }

  // Calls visit(packed row, column, four values) for the part of a result that exists. The sums pass through shared
  // memory, from which neighbouring threads take neighbouring columns.
  template <int Parts, class Visit>
  __device__ void for_each_quad(Sums<Parts>& sums, Index width, const Visit& visit) const {
    constexpr int kCols = Parts * kTileSteps;
    __shared__ Tile<float, kCols> staged;
    sums.for_each([&](int row, int col, float sum) { staged.at[row][col] = sum; });
    const int own = row(first_ + moved_row());
    __syncthreads();
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
      const int col = part * kTileSteps + place_in_row() * kQuad;
      const float4 values = *reinterpret_cast<const float4*>(&staged.at[moved_row()][col]);
      const Index at = Index{blockIdx.y} * kCols + col;
      if (own >= 0 && at < width) visit(own, at, Quad{values.x, values.y, values.z, values.w});
    }
  }

 private:
  const PackedIndex& index_;
  int slot_;
  int first_;
  int length_;
};

template <class T>
dim3 grid_for(const PackedIndex& index, Index width, int sides) {
  const Index tiles = Index{index.sequences} * ceil_div(index.steps, kTileSteps);
  if (tiles > INT_MAX) throw InputError("a batch has too many sequences beside its longest one; lower --batch");
  return dim3(tiles, ceil_div(width, kChunkCols<T>), sides);
}

}  // namespace lockstep::attention
