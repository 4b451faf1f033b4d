// A block's share of an attention pass: 32 steps of one sequence, and `Held` chunks of their result's columns.
#pragma once

#include <climits>

#include "kernels/attention/tiles.cuh"

namespace lockstep::attention {

// For rows of more than one chunk: as many as a thread's registers hold sums for.
constexpr int kMostHeld = 4;

// The grid is (slot and tile, group of chunks, side).
template <class T, int Held>
class Block {
 public:
  // With one chunk, what is read for the scores serves the result too, and the block's own steps are read only once.
  static constexpr bool kOneChunk = Held == 1;

  static dim3 grid(const Attention& op, int sides) {
    const Index tiles = Index{op.layout.host.sequences} * ceil_div(op.layout.host.steps, kTileSteps);
    if (tiles > INT_MAX) reject_batch("has too many sequences beside its longest one");
    return dim3(tiles, ceil_div(op.width(), Held * kChunkCols<T>), sides);
  }

  __device__ explicit Block(const Attention& op)
      : offsets_(op.layout.device.offsets),
        slot_(blockIdx.x / ceil_div(op.layout.device.steps, kTileSteps)),
        first_(blockIdx.x % ceil_div(op.layout.device.steps, kTileSteps) * kTileSteps),
        length_(op.layout.device.lengths[slot_]),
        width_(op.width()) {}

  __device__ int first() const { return first_; }
  __device__ int length() const { return length_; }
  __device__ int chunks() const { return kOneChunk ? 1 : ceil_div(width_, kChunkCols<T>); }
  // The packed row that this thread moves, of the tile that begins at step `first`. Negative past the sequence's end.
  __device__ int row_in(int first) const {
    return first + moved_row() < length_ ? __ldg(offsets_ + first + moved_row()) + slot_ : -1;
  }

  // Calls visit(chunk, its sums). It is unrolled, so that the sums can be in registers.
  template <class Visit>
  __device__ __forceinline__ void for_each_held(ChunkSums<T> (&sums)[Held], const Visit& visit) const {
#pragma unroll
    for (int held = 0; held < Held; ++held) {
      const int chunk = blockIdx.y * Held + held;
      if (held == 0 || chunk < chunks()) visit(chunk, sums[held]);
    }
  }

  // Calls visit(packed row, column, four values) for the part of the result that exists. The sums pass through shared
  // memory, from which neighbouring threads take neighbouring columns.
  template <class Visit>
  __device__ void for_each_quad(ChunkSums<T> (&result)[Held], const Visit& visit) const {
    __shared__ Tile<float, kChunkCols<T>> staged;
    const int own = row_in(first_);
    for_each_held(result, [&](int chunk, ChunkSums<T>& sums) {
      if (!kOneChunk) __syncthreads();
      sums.for_each([&](int row, int col, float sum) { staged.at[row][col] = sum; });
      __syncthreads();
#pragma unroll
      for (int col = 0; col < kChunkCols<T>; col += kRowThreads * kQuad) {
        const int place = col + place_in_row() * kQuad;
        const int at = chunk * kChunkCols<T> + place;
        if (own >= 0 && at < width_) visit(own, at, quad_at(staged, place));
      }
    });
  }

 private:
  const int* offsets_;
  int slot_;
  int first_;
  int length_;
  int width_;
};

}  // namespace lockstep::attention
