// How the two kernels that keep W_hh on chip cut up a layer. This is plain arithmetic, so it is tested without a GPU.
//
//   groups     The blocks that together own all units are a group. Only they exchange h, at every step.
//   tiles      Eight neighbouring sequences, the narrowest tensor-core product. A group takes a few tiles and gives
//              each a turn at every step, so one tile's h travels while the next tile computes.
//   members    The sequences of a tile.
//   spans      128 units of h. A block's weights for a span are a chunk of 128 x 128 for each plane, and four chunks
//              fill half of a multiprocessor's registers.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/lstm/fused/costs.hpp"
#include "kernels/lstm/fused/geometry.hpp"

namespace lockstep::fused::resident {

constexpr int kTileSequences = 8;
constexpr int kProductThreads = 256;
constexpr int kCellThreads = kBlockUnits * kTileSequences / 2;
constexpr int kCellWarps = kCellThreads / 32;
constexpr int kMaxTiles = 4;  // of one group in one launch; three already hide the exchange
constexpr int kMostCellTeams = 3;
// Between the product warps and several teams of cell warps. A tile's last turn sends no message, so in forward the
// product warps can get further ahead of a team than one turn of each tile.
constexpr int kHandoverBuffers = 2 * kMaxTiles;
constexpr int kTileBarriers = 4;  // in a cluster, which its messages take in turn
constexpr int kSpanUnits = 128;
constexpr int kSpanBlocks = kSpanUnits / kBlockUnits;
constexpr int kChunkFragments = 8;  // 16 x 16 pieces of a chunk that one warp holds
constexpr int kRegisterChunks = 4;
constexpr int kMostChunks = 10;  // no GPU has the shared memory for more
constexpr int kChunkBytes = kSpanUnits * kSpanUnits * 2;

// There is never just one, as st.async is undefined in a cluster of one block.
inline int blocks_of(Geometry geometry) { return std::max(ceil_div(geometry.hidden, kBlockUnits), 2); }
LOCKSTEP_HOST_DEVICE inline int spans_of(Geometry geometry) { return ceil_div(geometry.hidden, kSpanUnits); }
LOCKSTEP_HOST_DEVICE inline int chunks_of(Geometry geometry) { return spans_of(geometry) * geometry.planes(); }

// A block's weights are [chunk][fragment][thread] x 16 bytes: a thread's registers for operand A of mma.m16n8k16.
//
// A thread's B comes from one 16-byte load, which serves two fragments: two halves of the inner dimension, or the two
// planes. The inner dimension is ordered for that, and the rows for what follows the product.
struct WeightOrder {
  LOCKSTEP_HOST_DEVICE static WeightPlace place(Pass pass, Precision precision, int block, int of_all_chunks,
                                                int thread, int word) {
    const int planes = planes_of(precision);
    const int row = thread % 32 / 4;
    const int quarter = thread % 4;
    const int warp = thread / 32;
    const int fragment = of_all_chunks % kChunkFragments;
    const int chunk = of_all_chunks / kChunkFragments;
    const int lower_rows = word % 2;
    const int second = pass == Pass::forward ? fragment / 2 % 2 : fragment % 2;  // of the two that a load serves
    const int pair = planes == 1 ? 2 * second + word / 2 : word / 2;             // of the values in that load
    const int plane = planes == 1 ? 0 : second;
    if (pass == Pass::forward) {
      // A warp has 8 units and one half of each chunk. Even fragments hold the first two sums, and odd ones the others.
      const int load = chunk * 4 + warp / 4 * 2 + fragment / 4;
      return {block * kBlockUnits + warp % 4 * 8 + row, fragment % 2 * 2 + lower_rows,
              (load * 4 + quarter) * 8 / planes + 2 * pair, plane};
    }
    // Transposed. A thread gets two neighbouring units of dh, which go to the same block.
    const int load = chunk % planes * 4 + fragment / 2;
    return {block * kBlockUnits + (load / planes * 4 + quarter) * 2, load % planes * 2 + pair,
            chunk / planes * kSpanUnits + warp * 16 + row * 2 + lower_rows, plane};
  }
};

// The part of a batch that one launch does. Nearly always that is all of it.
struct Wave {
  int first_direction = 0;
  int directions = 0;
  int first_tile = 0;
  int tiles = 0;
  int groups = 0;       // for each direction
  int first_group = 0;  // the groups that earlier waves gave this direction

  LOCKSTEP_HOST_DEVICE int tiles_per_group() const { return ceil_div(tiles, groups); }

  // The group's tile in this round, or -1. Tiles come longest first and are dealt out like cards, but the middle rounds
  // go backwards, so that the group with the longest tile gets the least beside it.
  LOCKSTEP_HOST_DEVICE int tile(int group, int round) const {
    const bool backwards = round == 1 || round == 2;
    const int dealt = round * groups + (backwards ? groups - 1 - group : group);
    return dealt < tiles ? first_tile + dealt : -1;
  }
};

// `resident_groups` is how many groups the GPU holds at once, over both directions.
inline std::vector<Wave> plan_waves(int sequences, int directions, int resident_groups) {
  const int all_tiles = ceil_div(sequences, kTileSequences);
  // Two directions at once leave one of an odd number of groups idle, so taking them in turn can need fewer rounds.
  // With fewer than three tiles a group saves little by that, since it waits for their h.
  const int rounds_in_turn = directions * std::max(ceil_div(all_tiles, resident_groups), 3);
  const bool in_turn =
      resident_groups < directions || rounds_in_turn < ceil_div(all_tiles, resident_groups / directions);
  const int together = in_turn ? 1 : directions;
  const int most_groups = resident_groups / together;
  const int rounds = ceil_div(all_tiles, most_groups);
  const int wave_tiles = ceil_div(rounds, ceil_div(rounds, kMaxTiles)) * most_groups;

  std::vector<Wave> waves;
  for (int direction = 0; direction < directions; direction += together) {
    for (int first = 0, first_group = 0; first < all_tiles; first += wave_tiles) {
      const int tiles = std::min(wave_tiles, all_tiles - first);
      waves.push_back({direction, together, first, tiles, std::min(tiles, most_groups), first_group});
      first_group += waves.back().groups;
    }
  }
  return waves;
}

inline StepCosts step_costs(Geometry geometry, bool in_cluster) {
  const double chunks = chunks_of(geometry);
  const double spilled = std::max(chunks - kRegisterChunks, 0.0);
  const double width = is_narrow(geometry.precision) ? 1 : in_cluster ? 1.4 : 1.25;
  if (in_cluster) return {width * (0.375 + 0.105 * chunks), width * (0.33 + 0.038 * chunks)};
  return {width * (0.48 + 0.205 * chunks + 0.045 * spilled), width * (0.6 + 0.07 * chunks + 0.135 * spilled)};
}

// A launch takes as long as its slowest group.
inline double wave_cost(const Wave& wave, StepCosts costs, TypicalBatch batch) {
  double slowest = 0;
  for (int group = 0; group < wave.groups; ++group) {
    std::vector<double> lengths;
    for (int round = 0; round < kMaxTiles && wave.tile(group, round) >= 0; ++round) {
      lengths.push_back(batch.length_at(wave.tile(group, round) * kTileSequences));
    }
    slowest = std::max(slowest, costs.of_group(std::move(lengths)));
  }
  return slowest;
}

}  // namespace lockstep::fused::resident
