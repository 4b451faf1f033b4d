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
static_assert(kStepsAhead == 2, "a step's place in the queue is its lowest bit");

__device__ inline void end_prefetches_of_step() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int LaterSteps>
__device__ void wait_for_prefetches() {
  asm volatile("cp.async.wait_group %0;" ::"n"(LaterSteps) : "memory");
}

// The schedule for cell warps, which have state for each tile.
class Schedule {
 public:
  __device__ explicit Schedule(const RecurrenceArguments& arguments) {
#pragma unroll
    for (int tile = 0; tile < kMaxTiles; ++tile) steps_[tile] = length_of(arguments, slot_of(arguments, tile, 0));
  }

  __device__ int steps(int tile = 0) const { return steps_[tile]; }

  // Calls turn(tile) for the tiles that run at this step. It is unrolled, so that their state can be in registers.
  template <class Turn>
  __device__ __forceinline__ void for_each_tile(int step, const Turn& turn) const {
#pragma unroll
    for (int tile = 0; tile < kMaxTiles; ++tile) {
      if (step >= steps_[tile]) break;
      turn(tile);
    }
  }

 private:
  int steps_[kMaxTiles];
};

// Walks this thread's sequence in each tile. Rows are packed rows, or negative where the sequence has no such step.
// Looking one up takes a read, so that too is done ahead, and off the path from one h to the next.
template <Pass ThePass>
class RowCursor {
 public:
  static constexpr int kStride = ThePass == Pass::forward ? 1 : -1;

  __device__ RowCursor(const RecurrenceArguments& arguments, const Schedule& schedule)
      : offsets_(arguments.index.offsets), reverse_(direction_of(arguments.wave) == 1) {
#pragma unroll
    for (int tile = 0; tile < kMaxTiles; ++tile) {
      slots_[tile] = slot_of(arguments, tile, cell_member());
      lengths_[tile] = length_of(arguments, slots_[tile]);
      const int first = ThePass == Pass::forward ? 0 : schedule.steps(tile) - 1;
#pragma unroll
      for (int ahead = 0; ahead <= kStepsAhead; ++ahead)
        first_rows_[tile][ahead] = look_up(tile, first + kStride * ahead);
    }
  }

  __device__ int row(int tile, int ahead = 0) const { return first_rows_[tile][ahead] + slots_[tile]; }

  __device__ void advance(int tile, int step) {
#pragma unroll
    for (int ahead = 0; ahead < kStepsAhead; ++ahead) first_rows_[tile][ahead] = first_rows_[tile][ahead + 1];
    first_rows_[tile][kStepsAhead] = look_up(tile, step + kStride * (kStepsAhead + 1));
  }

 private:
  __device__ int look_up(int tile, int step) const {
    const int length = lengths_[tile];
    return static_cast<unsigned>(step) < length ? __ldg(offsets_ + (reverse_ ? length - 1 - step : step)) : INT_MIN / 2;
  }

  const int* offsets_;
  bool reverse_;
  int slots_[kMaxTiles];
  int lengths_[kMaxTiles];
  int first_rows_[kMaxTiles][kStepsAhead + 1];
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
