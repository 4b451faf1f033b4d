// How the `tiled` kernel cuts up a layer. This is plain arithmetic, so it is tested without a GPU.
//
//   groups     The blocks that together own all units are a group.
//   tiles      64 neighbouring sequences, the height of a wgmma product.
//   workers    A block has one or two. Each takes a few tiles and gives each a turn at every step, so that one
//              worker's cells and waits hide behind the other's product.
//   segments   32 values along the inner dimension of the product: one block's h, or the gradients of one of its sums.
//   panels     128 bytes along the inner dimension, for all rows of an operand: two segments, or two planes of one.
//
// In both passes a turn multiplies 64 sequences by 128 rows of weights, over as many segments as a group has blocks.
// In forward those rows are the block's own sums. Backward has a quarter of the results and four times the inner
// dimension, so four blocks each take a quarter of that for the units of all four, and then swap their partial sums.
#pragma once

#include <algorithm>

#include "kernels/lstm/fused/costs.hpp"
#include "kernels/lstm/fused/geometry.hpp"

namespace lockstep::fused::tiled {

constexpr int kTileSequences = 64;
constexpr int kParts = 4;  // of a product's 128 columns: the four sums, or the units of four blocks
constexpr int kWorkerThreads = 128;
constexpr int kWorkerWarps = 4;
constexpr int kMaxWorkers = 2;
constexpr int kThreads = (kMaxWorkers + 1) * kWorkerThreads;
constexpr int kPanelRowBytes = 128;
constexpr int kOperandPanelBytes = kTileSequences * kPanelRowBytes;
constexpr int kWeightPanelBytes = kParts * kBlockUnits * kPanelRowBytes;
constexpr int kMostStages = 8;
constexpr int kOtherSharedBytes = 2048;  // for barriers and biases

inline int blocks_of(Geometry geometry) { return round_up(ceil_div(geometry.hidden, kBlockUnits), kParts); }
inline int panels_of(Geometry geometry) { return blocks_of(geometry) * geometry.planes() / 2; }
inline std::size_t weight_bytes(Geometry geometry) {
  return std::size_t{kWeightPanelBytes} * geometry.directions * blocks_of(geometry) * panels_of(geometry);
}

// Where the 16-byte piece `column` of a row lies in its panel. This is wgmma's 128-byte swizzle, and its own inverse.
LOCKSTEP_HOST_DEVICE inline int swizzled(int row, int column) { return column ^ row % 8; }

// Four threads share a sequence's 32 units, 8 each. An access of 16 bytes by all four covers neighbouring units, since
// writing half of a 32-byte sector costs as much as writing all of it.
LOCKSTEP_HOST_DEVICE constexpr int unit_of(Precision precision, int thread, int number) {
  return is_narrow(precision) ? thread * 8 + number : number / 4 * 16 + thread * 4 + number % 4;
}

// A block's weights are [panel][row][piece]. The rows are ordered so that a thread's results are its own 8 units of
// each part, and the pieces so that it writes those as one.
struct WeightOrder {
  LOCKSTEP_HOST_DEVICE static WeightPlace place(Pass pass, Precision precision, int blocks, int block, int piece,
                                                int word) {
    const int planes = planes_of(precision);
    const int panel = piece / (kWeightPanelBytes / 16);
    const int row = piece / 8 % (kParts * kBlockUnits);
    const int column = swizzled(row, piece % 8);
    const int part = row / kBlockUnits;
    const int result = unit_of(precision, row % 8 / 2, row / 8 % 4 * 2 + row % 2);
    const int segment = planes == 1 ? 2 * panel + column / 4 : panel;
    const int plane = planes == 1 ? 0 : column / 4;
    const int inner = unit_of(precision, column % 4, 2 * word);
    if (pass == Pass::forward) return {block * kBlockUnits + result, part, segment * kBlockUnits + inner, plane};
    const int of_all = block % kParts * blocks + segment;
    return {of_all / kSums * kBlockUnits + inner, of_all % kSums, partner(block, part) * kBlockUnits + result, plane};
  }

  // The block that owns a part of the results in backward. Part 0 is a block's own.
  LOCKSTEP_HOST_DEVICE static int partner(int block, int part) {
    return block / kParts * kParts + (block + part) % kParts;
  }
};

// One launch.
struct Plan {
  int directions = 0;  // at once
  int groups = 0;      // for each direction
  int workers = 0;     // of a block
  int tiles = 0;
  int panels = 0;
  int resident = 0;  // panels of weights that stay in shared memory; the others stream from L2 at every turn
  int operand_stages = 0;
  int weight_stages = 0;

  // A worker's tile in this round, which may be past the last. Tiles come longest first and are dealt out like cards,
  // but back and forth, so that the worker with the longest tile gets the least beside it.
  LOCKSTEP_HOST_DEVICE int tile(int group, int worker, int round) const {
    const int all = groups * workers;
    const int seat = worker == 0 ? group : all - 1 - group;
    return round * all + (round % 2 == 0 ? seat : all - 1 - seat);
  }

  LOCKSTEP_HOST_DEVICE bool streams_weights() const { return resident < panels; }
  LOCKSTEP_HOST_DEVICE int ring_bytes() const {
    return operand_stages * kOperandPanelBytes + weight_stages * kWeightPanelBytes;
  }
  LOCKSTEP_HOST_DEVICE int panel_bytes() const { return resident * kWeightPanelBytes + workers * ring_bytes(); }
};

// The resident panels are spread evenly among the streamed ones. This says of each in turn which it is.
class Residency {
 public:
  LOCKSTEP_HOST_DEVICE explicit Residency(const Plan& plan) : plan_(plan) {}

  LOCKSTEP_HOST_DEVICE bool next() {
    credit_ += plan_.resident;
    const bool resident = credit_ >= plan_.panels;
    if (resident) credit_ -= plan_.panels;
    return resident;
  }

 private:
  const Plan& plan_;
  int credit_ = 0;
};

inline Plan plan_launch(Geometry geometry, int sequences, int multiprocessors, std::size_t shared_bytes) {
  Plan plan{.tiles = ceil_div(sequences, kTileSequences), .panels = panels_of(geometry)};
  const int all_groups = multiprocessors / blocks_of(geometry);
  // Two directions at once leave one of an odd number of groups idle, so taking them in turn can need fewer rounds.
  // A block needs two tiles to keep busy.
  const int rounds_in_turn = geometry.directions * std::max(ceil_div(plan.tiles, all_groups), kMaxWorkers);
  const bool in_turn =
      all_groups < geometry.directions || rounds_in_turn < ceil_div(plan.tiles, all_groups / geometry.directions);
  plan.directions = in_turn ? 1 : geometry.directions;
  plan.groups = std::min(all_groups / plan.directions, plan.tiles);
  plan.workers = plan.tiles > plan.groups ? kMaxWorkers : 1;

  const int room = static_cast<int>(shared_bytes) - kOtherSharedBytes;
  plan.resident = plan.panels;
  plan.operand_stages = std::min((room - plan.panel_bytes()) / (plan.workers * kOperandPanelBytes), kMostStages);
  constexpr int kFewestStages = 4;
  if (plan.operand_stages >= kFewestStages) return plan;
  plan.resident = 0;
  plan.operand_stages = plan.workers == 1 ? 6 : kFewestStages;
  plan.weight_stages = plan.workers == 1 ? 5 : 3;
  plan.resident = (room - plan.panel_bytes()) / kWeightPanelBytes;
  return plan;
}

// A pass takes as long as its slowest group, once for each launch.
inline double pass_cost(Geometry geometry, const Plan& plan, TypicalBatch batch) {
  const bool narrow = is_narrow(geometry.precision);
  const StepCosts costs{(3.1 + 0.21 * plan.panels) * (narrow ? 1 : 1.55),
                        std::max(2.3 + 0.17 * plan.panels, 0.37 * plan.panels) * (narrow ? 1 : 1.75)};
  double slowest = 0;
  for (int group = 0; group < plan.groups; ++group) {
    std::vector<double> lengths;
    for (int worker = 0; worker < plan.workers; ++worker) {
      for (int round = 0; plan.tile(group, worker, round) < plan.tiles; ++round) {
        lengths.push_back(batch.length_at(plan.tile(group, worker, round) * kTileSequences));
      }
    }
    slowest = std::max(slowest, costs.of_group(std::move(lengths)));
  }
  return slowest * geometry.directions / plan.directions;
}

}  // namespace lockstep::fused::tiled
