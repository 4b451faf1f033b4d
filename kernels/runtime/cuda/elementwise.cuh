// Helpers for memory-bound CUDA kernels. A thread takes four neighbouring elements (a Quad), because a GPU only reaches
// its memory bandwidth when each thread moves 8 or 16 bytes at a time.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <type_traits>

#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

constexpr int kBlockThreads = 256;
constexpr int kWarpThreads = 32;
constexpr int kQuad = 4;
constexpr unsigned kAllLanes = 0xffffffffU;

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// The branch on dtype is the same for every thread, so it costs next to nothing beside the memory access.
__device__ inline float load(ConstMatrix matrix, Index row, Index col) {
  if (matrix.dtype == DType::bf16) return __bfloat162float(*matrix.at<__nv_bfloat16>(row, col));
  if (matrix.dtype == DType::f16) return __half2float(*matrix.at<__half>(row, col));
  return *matrix.at<float>(row, col);
}

__device__ inline void store(Matrix matrix, Index row, Index col, float value) {
  if (matrix.dtype == DType::bf16) {
    *matrix.at<__nv_bfloat16>(row, col) = __float2bfloat16(value);
  } else if (matrix.dtype == DType::f16) {
    *matrix.at<__half>(row, col) = __float2half(value);
  } else {
    *matrix.at<float>(row, col) = value;
  }
}

// Two values of a 16-bit type, __nv_bfloat16 or __half, in one register, with `low` at the lower address.
template <class Narrow = __nv_bfloat16>
__device__ unsigned pack_pair(float low, float high) {
  if constexpr (std::is_same_v<Narrow, __half>) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const unsigned&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const unsigned&>(pair);
  }
}
template <class Narrow = __nv_bfloat16>
__device__ float low_of(unsigned pair) {
  if constexpr (std::is_same_v<Narrow, __half>) {
    return __half2float(__ushort_as_half(static_cast<unsigned short>(pair)));
  } else {
    return __uint_as_float(pair << 16);
  }
}
template <class Narrow = __nv_bfloat16>
__device__ float high_of(unsigned pair) {
  if constexpr (std::is_same_v<Narrow, __half>) {
    return low_of<Narrow>(pair >> 16);
  } else {
    return __uint_as_float(pair & 0xffff0000U);
  }
}

struct Quad {
  float values[kQuad];

  __device__ float& operator[](int index) { return values[index]; }
  __device__ float operator[](int index) const { return values[index]; }

  template <class Narrow = __nv_bfloat16>
  __device__ static Quad unpack(uint2 pairs) {
    return {low_of<Narrow>(pairs.x), high_of<Narrow>(pairs.x), low_of<Narrow>(pairs.y), high_of<Narrow>(pairs.y)};
  }
  template <class Narrow = __nv_bfloat16>
  __device__ uint2 pack() const {
    return {pack_pair<Narrow>(values[0], values[1]), pack_pair<Narrow>(values[2], values[3])};
  }
};

__device__ inline bool is_whole_aligned_quad(ConstMatrix matrix, Index row, Index col) {
  const Index element = size_of(matrix.dtype);
  const auto address = reinterpret_cast<std::uintptr_t>(matrix.data) + (row * matrix.stride + col) * element;
  return col + kQuad <= matrix.cols && (address & (kQuad * element - 1)) == 0;
}

// Columns past the end read as zero.
__device__ inline Quad load_quad(ConstMatrix matrix, Index row, Index col) {
  if (is_whole_aligned_quad(matrix, row, col)) {
    if (size_of(matrix.dtype) == 2) {
      const uint2 pairs = *reinterpret_cast<const uint2*>(matrix.at<std::uint16_t>(row, col));
      return matrix.dtype == DType::bf16 ? Quad::unpack<__nv_bfloat16>(pairs) : Quad::unpack<__half>(pairs);
    }
    const float4 wide = *reinterpret_cast<const float4*>(matrix.at<float>(row, col));
    return {wide.x, wide.y, wide.z, wide.w};
  }
  Quad quad;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) quad[i] = col + i < matrix.cols ? load(matrix, row, col + i) : 0.0F;
  return quad;
}

// Columns past the end are not written.
__device__ inline void store_quad(Matrix matrix, Index row, Index col, Quad quad) {
  if (!is_whole_aligned_quad(matrix, row, col)) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (col + i < matrix.cols) store(matrix, row, col + i, quad[i]);
    }
  } else if (matrix.dtype == DType::bf16) {
    *reinterpret_cast<uint2*>(matrix.at<__nv_bfloat16>(row, col)) = quad.pack<__nv_bfloat16>();
  } else if (matrix.dtype == DType::f16) {
    *reinterpret_cast<uint2*>(matrix.at<__half>(row, col)) = quad.pack<__half>();
  } else {
    *reinterpret_cast<float4*>(matrix.at<float>(row, col)) = {quad[0], quad[1], quad[2], quad[3]};
  }
}

__device__ inline Quad operator+(Quad left, Quad right) {
  return {left[0] + right[0], left[1] + right[1], left[2] + right[2], left[3] + right[3]};
}
__device__ inline Quad operator*(Quad quad, float scale) {
  return {quad[0] * scale, quad[1] * scale, quad[2] * scale, quad[3] * scale};
}

// For a block of (32, Warps) threads: the first warp gets each lane's sum over all warps.
template <int Warps>
__device__ Quad sum_over_warps(Quad sum) {
  __shared__ Quad by_warp[Warps][kWarpThreads];
  by_warp[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y == 0) {
    for (int warp = 1; warp < Warps; ++warp) sum = sum + by_warp[warp][threadIdx.x];
  }
  return sum;
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads) for_each_kernel(Index rows, Index cols, Body body) {
  const Index item = Index{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (item < rows * cols) body(item / cols, item % cols);
}

// Calls body(row, col) for each element, with one thread for each.
template <class Body>
void for_each_element(CudaStream& stream, const char* name, Index rows, Index cols, Body body) {
  if (rows * cols == 0) return;
  for_each_kernel<<<ceil_div(rows * cols, kBlockThreads), kBlockThreads, 0, stream.native()>>>(rows, cols, body);
  check_cuda(cudaGetLastError(), name);
}

template <class Body>
struct AtQuad {
  Body body;
  __device__ auto operator()(Index row, Index quad) const { return body(row, quad * kQuad); }
};

// Calls body(row, col) for col = 0, 4, 8 and so on.
template <class Body>
void for_each_quad(CudaStream& stream, const char* name, Index rows, Index cols, Body body) {
  for_each_element(stream, name, rows, ceil_div(cols, kQuad), AtQuad<Body>{body});
}

}  // namespace lockstep
