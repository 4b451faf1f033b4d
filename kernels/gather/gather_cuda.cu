#include "kernels/gather/gather.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep {
namespace {

// A thread moves one piece of a row: as many bytes as every row is aligned to, up to 16.
struct GatherPlan {
  explicit GatherPlan(const GatheredMatrix& gathered) : matrix(gathered) {
    if (!matrix.to.present()) return;
    const Index element = size_of(matrix.to.dtype);
    const auto bits = reinterpret_cast<std::uintptr_t>(matrix.table.data) |
                      reinterpret_cast<std::uintptr_t>(matrix.to.data) |
                      (matrix.table.stride | matrix.to.stride | matrix.to.cols) * element | sizeof(uint4);
    piece_bytes = 1 << std::countr_zero(bits);
    pieces_a_row = matrix.to.cols * element / piece_bytes;
    pieces = matrix.to.rows * pieces_a_row;
  }

  template <class Piece>
  __device__ void move(Index from_row, Index to_row, Index piece) const {
    const Index element = size_of(matrix.to.dtype);
    reinterpret_cast<Piece*>(matrix.to.data + to_row * matrix.to.stride * element)[piece] =
        reinterpret_cast<const Piece*>(matrix.table.data + from_row * matrix.table.stride * element)[piece];
  }

  __device__ void move(const PackedIndex& index, Index item) const {
    const auto row = static_cast<int>(item / pieces_a_row);
    const Index piece = item - row * pieces_a_row;
    // Windows all have one length, which saves the search.
    const bool dense = index.tokens == Index{index.sequences} * index.steps;
    const Index from =
        matrix.source_row(dense ? TokenPlace{row % index.sequences, row / index.sequences} : index.place(row));
    switch (piece_bytes) {
      case sizeof(uint4): return move<uint4>(from, row, piece);
      case sizeof(uint2): return move<uint2>(from, row, piece);
      case sizeof(unsigned): return move<unsigned>(from, row, piece);
      default: return move<unsigned short>(from, row, piece);
    }
  }

  GatheredMatrix matrix;
  int piece_bytes = 0;
  Index pieces_a_row = 0;
  Index pieces = 0;
};

__global__ void __launch_bounds__(kBlockThreads)
    gather_kernel(PackedIndex index, GatherPlan inputs, GatherPlan targets) {
  const Index item = Index{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (item < inputs.pieces) {
    inputs.move(index, item);
  } else if (item - inputs.pieces < targets.pieces) {
    targets.move(index, item - inputs.pieces);
  }
}

__global__ void __launch_bounds__(kBlockThreads) fetch_kernel(const uint4* from, uint4* to, Index count) {
  const Index item = Index{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (item < count) to[item] = from[item];
}

}  // namespace

void run_on_cuda(const GatherSequences& op, CudaStream& stream) {
  const GatherPlan inputs(op.inputs);
  const GatherPlan targets(op.targets);
  const Index blocks = ceil_div(inputs.pieces + targets.pieces, kBlockThreads);
  if (blocks == 0) return;
  gather_kernel<<<blocks, kBlockThreads, 0, stream.native()>>>(op.layout.device, inputs, targets);
  check_cuda(cudaGetLastError(), "gathering a batch");
}

void run_on_cuda(const FetchBytes& op, CudaStream& stream) {
  const auto count = static_cast<Index>(op.count / sizeof(uint4));
  if (count == 0) return;
  fetch_kernel<<<ceil_div(count, kBlockThreads), kBlockThreads, 0, stream.native()>>>(
      reinterpret_cast<const uint4*>(op.from), reinterpret_cast<uint4*>(op.to), count);
  check_cuda(cudaGetLastError(), "fetching a batch's index");
}

void run_on_cuda(const GatherRows& op, CudaStream& stream) {
  for_each_quad(stream, "gathering rows", op.to.rows, op.to.cols, [op] __device__(Index row, Index col) {
    store_quad(op.to, row, col, load_quad(op.from, op.ids[row], col));
  });
}

}  // namespace lockstep
