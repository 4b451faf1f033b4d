// A GPU kernel from naive to fast. The lab's page is docs/course/labs/kernel.md.
// Check this file with `lockstep lab check FILE`. It is CUDA: the check compiles it with nvcc, and for an emulator.
#include <lockstep_kernel_lab.hpp>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

// Each kernel computes the matrix product c = a b, for matrices of any size.
//
//   p.a, p.b, p.c                   The matrices, each with .rows and .cols. They lie in memory row after row.
//   load(p.a, row, col)             Reads a float from the GPU's memory.
//   store(p.c, row, col, value)     Writes one.
//   threadIdx, blockIdx, blockDim   This thread's place in its block, the block's in the grid, and the block's size.
//   __shared__ float tile[16][16];  An array that all threads of a block share. Its first values are undefined.
//   __syncthreads();                Waits until all threads of the block have come here.
//   ceil_div(a, b)                  a / b, rounded up.

// Stage 1: a thread for each element of c.
__global__ void naive(Product p) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  const int col = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= p.c.rows || col >= p.c.cols) return;
  float sum = 0;
  for (int k = 0; k < p.a.cols; ++k) sum += load(p.a, row, k) * load(p.b, k, col);
  store(p.c, row, col, sum);
}

// TODO, stage 2: the same, but threads with consecutive threadIdx.x have consecutive columns.

// TODO, stage 3: a block loads tiles of a and b into shared memory, and its threads multiply from there.

// TODO, stage 4: a block makes 64 x 64 elements of c, and each of its threads 4 x 4 of them.

// Says which kernel to launch for a stage, and with how many blocks and threads, as {x, y}. c has these rows and cols.
Launch plan(int stage, int rows, int cols) {
  if (stage == 1) return {.kernel = naive, .grid = {ceil_div(rows, 16), ceil_div(cols, 16)}, .block = {16, 16}};
  // TODO: stages 2, 3 and 4.
  return {};
}

}  // namespace

LOCKSTEP_LAB(kernel, plan);
