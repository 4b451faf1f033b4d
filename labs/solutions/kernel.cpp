// A solution of the lab on a GPU kernel from naive to fast.
#include <lockstep_kernel_lab.hpp>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

constexpr int kSide = 16;             // of a block, in threads
constexpr int kEach = 4;              // in stage 4, a thread makes kEach x kEach elements
constexpr int kWide = kSide * kEach;  // and a block kWide x kWide

// Stage 1: a thread for each element of c.
__global__ void naive(Product p) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  const int col = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= p.c.rows || col >= p.c.cols) return;
  float sum = 0;
  for (int k = 0; k < p.a.cols; ++k) sum += load(p.a, row, k) * load(p.b, k, col);
  store(p.c, row, col, sum);
}

// Stage 2: a warp's threads lie along a row.
__global__ void coalesced(Product p) {
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= p.c.rows || col >= p.c.cols) return;
  float sum = 0;
  for (int k = 0; k < p.a.cols; ++k) sum += load(p.a, row, k) * load(p.b, k, col);
  store(p.c, row, col, sum);
}

__device__ float load_or_zero(const GpuMatrix& matrix, int row, int col) {
  return row < matrix.rows && col < matrix.cols ? load(matrix, row, col) : 0;
}

// Stage 3: each loaded value serves 16 threads.
__global__ void tiled(Product p) {
  __shared__ float a_tile[kSide][kSide];
  __shared__ float b_tile[kSide][kSide];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const int row = blockIdx.y * kSide + y;
  const int col = blockIdx.x * kSide + x;
  float sum = 0;
  for (int first = 0; first < p.a.cols; first += kSide) {
    a_tile[y][x] = load_or_zero(p.a, row, first + x);
    b_tile[y][x] = load_or_zero(p.b, first + y, col);
    __syncthreads();  // the tiles are whole
    for (int k = 0; k < kSide; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();  // no thread needs them any more
  }
  if (row < p.c.rows && col < p.c.cols) store(p.c, row, col, sum);
}

// Stage 4: 8 reads of shared memory serve 16 products. A thread's elements lie 16 apart, so a warp's are neighbours.
__global__ void in_registers(Product p) {
  __shared__ float a_tile[kWide][kSide];
  __shared__ float b_tile[kSide][kWide];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const int row = blockIdx.y * kWide + y;
  const int col = blockIdx.x * kWide + x;
  float sums[kEach][kEach] = {};
  for (int first = 0; first < p.a.cols; first += kSide) {
    for (int i = 0; i < kEach; ++i) {
      a_tile[y + i * kSide][x] = load_or_zero(p.a, row + i * kSide, first + x);
      b_tile[y][x + i * kSide] = load_or_zero(p.b, first + y, col + i * kSide);
    }
    __syncthreads();
    for (int k = 0; k < kSide; ++k) {
      for (int i = 0; i < kEach; ++i) {
        for (int j = 0; j < kEach; ++j) sums[i][j] += a_tile[y + i * kSide][k] * b_tile[k][x + j * kSide];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < kEach; ++i) {
    for (int j = 0; j < kEach; ++j) {
      if (row + i * kSide < p.c.rows && col + j * kSide < p.c.cols)
        store(p.c, row + i * kSide, col + j * kSide, sums[i][j]);
    }
  }
}

Launch plan(int stage, int rows, int cols) {
  const Extent block{kSide, kSide};
  if (stage == 1) return {naive, {ceil_div(rows, kSide), ceil_div(cols, kSide)}, block};
  if (stage == 2) return {coalesced, {ceil_div(cols, kSide), ceil_div(rows, kSide)}, block};
  if (stage == 3) return {tiled, {ceil_div(cols, kSide), ceil_div(rows, kSide)}, block};
  return {in_registers, {ceil_div(cols, kWide), ceil_div(rows, kWide)}, block};
}

}  // namespace

LOCKSTEP_LAB(kernel, plan);
