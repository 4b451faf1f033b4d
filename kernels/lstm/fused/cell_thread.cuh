// How a cell thread finds its data. In each tile it owns two neighbouring units of one sequence.
#pragma once

#include <climits>

#include "kernels/lstm/fused/block.cuh"

namespace lockstep::fused {

// A warp has 8 units of all 8 members of the tile.
__device__ inline int cell_member() { return lane_id() / 4; }
__device__ inline int cell_unit() { return cell_thread() / kWarpThreads * 8 + lane_id() % 4 * 2; }

// This thread's place in every row of a matrix. An address is one multiply-add.
template <class Pair>
class Column {
 public:
  // `width` is of one direction, in units.
  __device__ Column(const void* matrix, const RecurrenceArguments& arguments, int width)
      : row_bytes_(arguments.geometry.directions * width / 2 * sizeof(Pair)) {
    const int unit = blockIdx.x * kBlockUnits + cell_unit();
    exists_ = unit < width;
    const int pair = exists_ ? (direction_of(arguments.wave) * width + unit) / 2 : 0;
    first_ = __cvta_generic_to_global(static_cast<const Pair*>(matrix) + pair);
  }

  __device__ void store(int row, Pair value) const {
    if (row >= 0 && exists_) *static_cast<Pair*>(__cvta_global_to_generic(at(row))) = value;
  }

  // A read from device memory takes about as long as a whole step, so it is asked for two steps ahead, with cp.async
  // into a place of the thread's own in shared memory. A negative row gives zeros.
  __device__ void prefetch(int row, Pair& to) const {
    const int bytes = row >= 0 && exists_ ? sizeof(Pair) : 0;
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(&to)), "l"(at(max(row, 0))),
                 "n"(sizeof(Pair)), "r"(bytes)
                 : "memory");
  }

 private:
  __device__ std::size_t at(unsigned row) const { return first_ + std::size_t{row} * row_bytes_; }

  std::size_t first_;
  unsigned row_bytes_;
  bool exists_;
};

constexpr int kStepsAhead = 2;

__device__ inline void end_prefetches_of_step() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int LaterSteps>
__device__ void wait_for_prefetches() {
  asm volatile("cp.async.wait_group %0;" ::"n"(LaterSteps) : "memory");
}

// This thread's sequence in each tile.
class OwnSequences {
 public:
  __device__ explicit OwnSequences(const RecurrenceArguments& arguments)
      : offsets_(arguments.index.offsets), stride_(direction_of(arguments.wave) == 0 ? 1 : -1) {
#pragma unroll
    for (int tile = 0; tile < kMaxTiles; ++tile) {
      slots_[tile] = Schedule::slot_of(arguments, tile, cell_member());
      lengths_[tile] = Schedule::length_of(arguments, slots_[tile]);
      starts_[tile] = stride_ == 1 ? 0 : lengths_[tile] - 1;
    }
  }

  // The packed row, or a negative number if the sequence has no such step.
  __device__ int row(int tile, int step) const {
    const bool exists = static_cast<unsigned>(step) < lengths_[tile];
    return (exists ? __ldg(offsets_ + (starts_[tile] + stride_ * step)) : INT_MIN / 2) + slots_[tile];
  }

 private:
  const int* offsets_;
  int stride_;
  int slots_[kMaxTiles];
  int lengths_[kMaxTiles];
  int starts_[kMaxTiles];
};

// The four gates of two units, in bf16.
__device__ inline Quad gates_of(uint4 pair, int unit) {
  return Quad::unpack(unit == 0 ? uint2{pair.x, pair.y} : uint2{pair.z, pair.w});
}
__device__ inline uint4 pack_gates(const Quad (&gates)[2]) {
  const uint2 first = gates[0].pack();
  const uint2 second = gates[1].pack();
  return {first.x, first.y, second.x, second.y};
}

}  // namespace lockstep::fused
