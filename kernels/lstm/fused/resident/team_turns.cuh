// A read from device memory takes as long as several turns. So the cells' inputs are asked for well ahead, and wait in
// a ring of stages in shared memory. A Stage has `rows`, and whatever fill(row, stage) copies.
#pragma once

#include "kernels/lstm/fused/resident/cell_thread.cuh"

namespace lockstep::fused::resident {

template <class B>
constexpr int kStages = B::kNarrow || B::kCellTeams > 1 ? 6 : 4;

// Copies to a place in shared memory, or zeroes that if the row does not exist. Before sm_80 the
// thread has to wait for the value, which it does while its last h travels.
template <class Element, class Access>
__device__ void copy_ahead(const Column<Element>& column, int row, Access& to, bool wanted = true) {
#if __CUDA_ARCH__ >= 800
  const int bytes = wanted && column.has(row) ? sizeof(Access) : 0;
  const std::size_t from = column.address(max(row, 0));
  if constexpr (sizeof(Access) == sizeof(uint4)) {  // only this size can bypass the L1 cache
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&to)), "l"(from), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(&to)), "l"(from),
                 "n"(sizeof(Access)), "r"(bytes)
                 : "memory");
  }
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

// Goes through the turns of one team of cell warps.
template <class B, Pass ThePass, class Stage, class Fill>
class TeamTurns {
  static constexpr int kOwnStages = kStages<B> / B::kCellTeams;

 public:
  __device__ TeamTurns(const Arguments& arguments, int team, Stage* stages, const Fill& fill)
      : arguments_(arguments),
        fill_(fill),
        schedule_(arguments),
        team_(team),
        stages_(stages + team * kOwnStages),
        lanes_slot_(slot_of(arguments, lane_id() / kTileSequences, lane_id() % kTileSequences)),
        step_(ThePass == Pass::forward ? 0 : schedule_.length(0) - 1) {
    for (int earlier = 0; earlier < team; ++earlier) advance();
    look_up();
#pragma unroll 1
    for (int stage = 0; stage < kOwnStages; ++stage) refill();
  }

  __device__ const Schedule& schedule() const { return schedule_; }

  // Calls cells(turn, stage). Returns a bit for each tile whose last turn it took.
  template <class Cells>
  __device__ __forceinline__ unsigned run(const Cells& cells) {
    unsigned ended = 0;
    schedule_.for_each_turn<ThePass>([&](Turn turn) {
      if (turn.number % B::kCellTeams == team_) {
        wait_for_copies<kOwnStages - 1>();
        cells(turn, stages_[stage_]);
        refill();
        if (ThePass == Pass::forward ? !turn.has_later_step : turn.step == 0) ended |= 1U << turn.tile;
      }
    });
    wait_for_copies<0>();
    return ended;
  }

 private:
  // Gives the present turn's stage to the team's first turn that has none.
  __device__ void refill() {
    const int row = first_row_ + slot_;
    stages_[stage_].rows[cell_thread()] = row;
    fill_(row, stages_[stage_]);
    end_copies_of_turn();
    stage_ = stage_ + 1 == kOwnStages ? 0 : stage_ + 1;
#pragma unroll
    for (int team = 0; team < B::kCellTeams; ++team) advance();
    look_up();
  }

  __device__ void advance() {
    const bool ends_step = tile_ + 1 >= schedule_.running_tiles(step_);
    tile_ = ends_step ? 0 : tile_ + 1;
    step_ += ends_step ? (ThePass == Pass::forward ? 1 : -1) : 0;
  }

  // Finding a row takes a read, so that is done a further turn ahead.
  __device__ void look_up() {
    slot_ = __shfl_sync(kAllLanes, lanes_slot_, tile_ * kTileSequences + cell_member());
    first_row_ = first_row_of(arguments_, direction_of(arguments_), schedule_.length(tile_, cell_member()), step_);
  }

  const Arguments& arguments_;
  const Fill& fill_;
  Schedule schedule_;
  int team_;
  Stage* stages_;
  int lanes_slot_;
  int step_;  // with tile_, the first turn that has no stage
  int tile_ = 0;
  int stage_ = 0;
  int first_row_ = 0;
  int slot_ = 0;
};

}  // namespace lockstep::fused::resident
