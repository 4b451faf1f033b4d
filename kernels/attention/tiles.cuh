// Helpers for the attention kernels: tiles of 32 steps in shared memory, and a block's products of two of
// them. bf16 goes through the tensor cores, and fp16 and fp32 through plain multiply-adds that fill the same registers.
#pragma once

#include "kernels/sequence/packing.hpp"
#include "kernels/tensor_cores/tensor_cores.cuh"

namespace lockstep::attention {

constexpr int kTileSteps = 32;
constexpr int kRowThreads = kBlockThreads / kTileSteps;  // those that move one row
constexpr int kPieceBytes = 16;
constexpr int kThreadPieces = 2;

// Wider rows are taken a chunk at a time.
template <class T>
constexpr int kChunkCols = kRowThreads* kThreadPieces* kPieceBytes / sizeof(T);

// The padding puts neighbouring rows in different banks.
template <class T, int Cols>
struct alignas(kPieceBytes) Tile {
  T at[kTileSteps][Cols + kPieceBytes / sizeof(T)];
};
template <class T>
using Chunk = Tile<T, kChunkCols<T>>;
template <class T>
using Square = Tile<T, kTileSteps>;

// Moving rows: eight neighbouring threads share one.

__device__ inline int moved_row() { return threadIdx.x / kRowThreads; }
__device__ inline int place_in_row() { return threadIdx.x % kRowThreads; }

template <int Cols>
__device__ Quad quad_at(const Tile<float, Cols>& tile, int col) {
  const float4 values = *reinterpret_cast<const float4*>(&tile.at[moved_row()][col]);
  return {values.x, values.y, values.z, values.w};
}

template <class Combine>
__device__ float over_row_threads(float value, Combine combine) {
#pragma unroll
  for (int lanes = 1; lanes < kRowThreads; lanes *= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, lanes));
  return value;
}
__device__ inline float sum_over_row(float value) {
  return over_row_threads(value, [](float left, float right) { return left + right; });
}

// A thread's part of a chunk on its way to shared memory. Reading and storing are separate, so that several reads can
// be in flight at once, and across a barrier.
template <class T>
class Fetched {
 public:
  // A negative row, and columns past the end, read as zero.
  __device__ Fetched(ConstMatrix matrix, int row, int chunk) {
#pragma unroll
    for (int piece = 0; piece < kThreadPieces; ++piece) {
      const Index col = Index{chunk} * kChunkCols<T> + col_of(piece);
      pieces_[piece] = {};
      if (row < 0 || col >= matrix.cols) continue;
      const T* const from = matrix.at<T>(row, col);
      if (col + kPieceCols <= matrix.cols && reinterpret_cast<std::uintptr_t>(from) % kPieceBytes == 0) {
        pieces_[piece] = __ldg(reinterpret_cast<const uint4*>(from));
      } else {
        T values[kPieceCols];
#pragma unroll
        for (int i = 0; i < kPieceCols; ++i) values[i] = col + i < matrix.cols ? from[i] : T(0.0F);
        memcpy(&pieces_[piece], values, kPieceBytes);
      }
    }
  }

  __device__ void store(Chunk<T>& tile) const {
#pragma unroll
    for (int piece = 0; piece < kThreadPieces; ++piece) {
      *reinterpret_cast<uint4*>(&tile.at[moved_row()][col_of(piece)]) = pieces_[piece];
    }
  }

  // This thread's part of the dot product of two rows.
  __device__ float dot(const Fetched& other) const {
    T left[kThreadPieces * kPieceCols];
    T right[kThreadPieces * kPieceCols];
    memcpy(left, pieces_, sizeof left);
    memcpy(right, other.pieces_, sizeof right);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kThreadPieces * kPieceCols; ++i) sum += float(left[i]) * float(right[i]);
    return sum;
  }

 private:
  static constexpr int kPieceCols = kPieceBytes / sizeof(T);
  __device__ static int col_of(int piece) { return (piece * kRowThreads + place_in_row()) * kPieceCols; }

  uint4 pieces_[kThreadPieces];
};

// Products: the eight warps lie two down and four across the result. Each has `Parts` pieces of 16 x 8, of which a
// thread has four elements.

template <int Parts>
struct Sums {
  Quad parts[Parts]{};

  __device__ static int lane() { return threadIdx.x % kWarpThreads; }
  __device__ static int warp_row() { return threadIdx.x / kWarpThreads % 2 * 16; }
  __device__ static int warp_col(int part) { return (threadIdx.x / kWarpThreads / 2 * Parts + part) * 8; }
  __device__ static int row(int element) { return warp_row() + lane() / 4 + element / 2 * 8; }
  __device__ static int col(int part, int element) { return warp_col(part) + lane() % 4 * 2 + element % 2; }

  // Calls visit(row, col, sum).
  template <class Visit>
  __device__ void for_each(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < Parts * kQuad; ++i)
      visit(row(i % kQuad), col(i / kQuad, i % kQuad), parts[i / kQuad][i % kQuad]);
  }
};
using SquareSums = Sums<1>;
template <class T>
using ChunkSums = Sums<kChunkCols<T> / kTileSteps>;

// sums += left right^T if both are chunks, and left right if `left` is square.
template <class T, int Depth, int Parts>
__device__ void add_product(const Tile<T, Depth>& left, const Chunk<T>& right, Sums<Parts>& sums) {
  constexpr bool kRowByRow = Depth == kChunkCols<T>;
#pragma unroll 8
  for (int depth = 0; depth < Depth; ++depth) {
    sums.for_each([&](int row, int col, float& sum) {
      sum += float(left.at[row][depth]) * float(kRowByRow ? right.at[col][depth] : right.at[depth][col]);
    });
  }
}

#if __CUDA_ARCH__ >= 800
// The same on the tensor cores.
template <int Depth, int Parts>
__device__ void add_product(const Tile<__nv_bfloat16, Depth>& left, const Chunk<__nv_bfloat16>& right,
                            Sums<Parts>& sums) {
  constexpr bool kRowByRow = Depth == kChunkCols<__nv_bfloat16>;
  using namespace tensor_cores;
  const int lane = sums.lane();
#pragma unroll
  for (int depth = 0; depth < Depth; depth += 32) {
    const auto* const own = &left.at[sums.warp_row() + lane % 16][depth + lane / 16 * 8];
    const uint4 a[2]{load_operand(shared_address(own)), load_operand(shared_address(own + 16))};
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
      const int col = sums.warp_col(part);
      const uint4 b = load_operand<!kRowByRow>(
          shared_address(kRowByRow ? &right.at[col + lane % 8][depth + lane / 8 * 8] : &right.at[depth + lane][col]));
      multiply_add(a[0], b, false, sums.parts[part]);
      multiply_add(a[1], b, true, sums.parts[part]);
    }
  }
}
#endif

}  // namespace lockstep::attention
