// Moves the cells' inputs from device memory into a ring of stages in shared memory, and their results back.
//
// What is moved is described by a class `Tensors` of the pass. It has a Stage with `rows`, a Results, and the functions
// prefetch(row, stage) and store(row, results).
#pragma once

#include "kernels/lstm/fused/resident/cell_thread.cuh"

namespace lockstep::fused::resident {

// A read from device memory takes as long as several turns, so it is asked for this many ahead.
template <class B>
constexpr int kTurnsAhead = B::kNarrow ? 6 : 4 - B::kPlanes / 2;

// Copies to a place of the thread's own in shared memory, or zeroes that if the row does not exist. Before sm_80 the
// thread has to wait for the value, which it does while its last h travels.
template <class Element, class Access>
__device__ void copy_ahead(const Column<Element>& column, int row, Access& to, bool wanted = true) {
#if __CUDA_ARCH__ >= 800
  const int bytes = wanted && column.has(row) ? sizeof(Access) : 0;
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(&to)),
               "l"(column.address(max(row, 0))), "n"(sizeof(Access)), "r"(bytes)
               : "memory");
#else
  to = wanted && column.has(row) ? __ldcg(column.template at<Access>(row)) : Access{};
#endif
}

__device__ inline void end_copies_of_turn() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int LaterTurns>
__device__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(LaterTurns) : "memory");
#endif
}

template <class B, class Tensors>
struct TrafficShared {
  using Results = typename Tensors::Results;
  static constexpr int kPieces = sizeof(Results) / sizeof(uint4);
  union Pieces {
    Results results;
    uint4 pieces[kPieces];
  };

  typename Tensors::Stage stages[kTurnsAhead<B>];
  uint4 results[2][kPieces][kCellThreads];

  __device__ void put(int buffer, const Results& values) {
    const Pieces both{values};
#pragma unroll
    for (int i = 0; i < kPieces; ++i) results[buffer][i][cell_thread()] = both.pieces[i];
  }
  __device__ Results get(int buffer) const {
    Pieces both;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) both.pieces[i] = results[buffer][i][cell_thread()];
    return both.results;
  }
};

template <class B, Pass ThePass, class Tensors>
class Traffic {
 public:
  __device__ Traffic(const Arguments& arguments, TrafficShared<B, Tensors>& shared)
      : arguments_(arguments),
        shared_(shared),
        tensors_(own_units(arguments)),
        schedule_(arguments),
        lanes_slot_(slot_of(arguments, lane_id() / kTileSequences, lane_id() % kTileSequences)),
        step_(ThePass == Pass::forward ? 0 : schedule_.length(0) - 1) {
    look_up();
#pragma unroll 1
    for (int stage = 0; stage < kTurnsAhead<B>; ++stage) refill();
  }

  // The loop of the traffic warps.
  __device__ void run() {
    // Straight after a handover, the product warps wait for shared memory.
    constexpr int kQuietAfter = ThePass == Pass::forward ? 0 : 200;
    int turns = 0;
    for (int tile = 0; tile < kMaxTiles; ++tile) turns += schedule_.length(tile);
    Handover handover;
    wait_for_copies<kTurnsAhead<B> - 1>();
    handover.sync_with_traffic();
    int last_row = -1;
#pragma unroll 1
    for (int turn = 0; turn <= turns; ++turn) {
      const int row = shared_.stages[stage_].rows[cell_thread()];
      wait_for_copies<kTurnsAhead<B> - 2>();
      const int last_buffer = handover.sync() ^ 1;
      pause(kQuietAfter);
      if (turn > 0) tensors_.store(last_row, shared_.get(last_buffer));
      refill();
      last_row = row;
    }
    wait_for_copies<0>();
  }

  // The loop of cell warps that do their own traffic.
  template <class Cells>
  __device__ __forceinline__ void run_with(const Cells& cells) {
    Handover handover;
    schedule_.for_each_turn<ThePass>(0, [&](Turn turn) {
      wait_for_copies<kTurnsAhead<B> - 1>();
      const auto& stage = shared_.stages[stage_];
      tensors_.store(stage.rows[cell_thread()], cells(turn, stage, handover));
      refill();
    });
    wait_for_copies<0>();
  }

 private:
  // Gives the present turn's stage to the first turn that has none.
  __device__ void refill() {
    const int row = first_row_ + slot_;
    shared_.stages[stage_].rows[cell_thread()] = row;
    tensors_.prefetch(row, shared_.stages[stage_]);
    end_copies_of_turn();
    stage_ = stage_ + 1 == kTurnsAhead<B> ? 0 : stage_ + 1;
    const bool ends_step = tile_ + 1 >= schedule_.running_tiles(step_);
    tile_ = ends_step ? 0 : tile_ + 1;
    step_ += ends_step ? (ThePass == Pass::forward ? 1 : -1) : 0;
    look_up();
  }

  // Finding a row takes a read, so that is done a further turn ahead.
  __device__ void look_up() {
    slot_ = __shfl_sync(kAllLanes, lanes_slot_, tile_ * kTileSequences + cell_member());
    first_row_ = first_row_of(arguments_, direction_of(arguments_), schedule_.length(tile_, cell_member()), step_);
  }

  const Arguments& arguments_;
  TrafficShared<B, Tensors>& shared_;
  Tensors tensors_;
  Schedule schedule_;
  int lanes_slot_;
  int step_;  // with tile_, the first turn that has no stage
  int tile_ = 0;
  int stage_ = 0;
  int first_row_ = 0;
  int slot_ = 0;
};

// The loop of the cell warps. cells(turn, stage, handover) reads its stage, synchronises once, and returns its Results.
template <Pass ThePass, class B, class Tensors, class Cells>
__device__ __forceinline__ void run_cells(const Arguments& arguments, const Schedule& schedule,
                                          TrafficShared<B, Tensors>& shared, const Cells& cells) {
  if constexpr (kHasTrafficWarps) {
    Handover handover;
    handover.sync_with_traffic();
    int stage = 0;
    schedule.for_each_turn<ThePass>(0, [&](Turn turn) {
      const int buffer = handover.buffer();
      shared.put(buffer, cells(turn, shared.stages[stage], handover));
      stage = stage + 1 == kTurnsAhead<B> ? 0 : stage + 1;
    });
    handover.sync_with_traffic();
  } else {
    Traffic<B, ThePass, Tensors>(arguments, shared).run_with(cells);
  }
}

// Sends each team to its loop. Every warp starts with the same registers, of which the product warps need the most.
template <Pass ThePass, class B, class Shared, class Exchange, class Products, class Cells>
__device__ __forceinline__ void run_block(const Arguments& arguments, const Products& products, const Cells& cells) {
  using Layout = SharedLayout<B, Shared, Exchange>;
  extern __shared__ __align__(128) std::byte all_shared[];
  std::byte* const memory = kept_in_shared(all_shared);
  auto& shared = *reinterpret_cast<Shared*>(memory);
  Exchange exchange(arguments, memory + Layout::kExchangeOffset);
  constexpr int kThreadRegisters = 512;  // of one thread from each four warps
  constexpr int kTrafficRegisters = 48;
  constexpr int kProductRegisters = ThePass == Pass::backward && B::kSpills && B::kNarrow ? 176 : 184;
  const int team = uniform_warp_id() / kCellWarps;
  if (team < kProductThreads / kCellThreads) {
    raise_registers<kProductRegisters>();
    products(Weights<B>(arguments, memory + Layout::weights_offset(arguments.geometry)), shared, exchange);
  } else if (!kHasTrafficWarps || team == kProductThreads / kCellThreads) {
    lower_registers<kThreadRegisters - 2 * kProductRegisters - kTrafficRegisters>();
    cells(shared, exchange);
  } else {
    lower_registers<kTrafficRegisters>();
    Traffic<B, ThePass, typename Shared::Tensors>(arguments, shared.traffic).run();
  }
  exchange.finish();
}

}  // namespace lockstep::fused::resident
