// How the fused kernels cut up an LSTM layer. This is plain arithmetic, so it is tested without a GPU.
//
//   units      A block owns 32 hidden units, all four gates of each, and keeps their 128 rows of W_hh on chip.
//   groups     The blocks that together own all units are a group. Only they exchange h, at every step.
//   tiles      Eight neighbouring sequences, the narrowest tensor-core product. A group takes a few tiles and gives
//              each a turn at every step, so one tile's h travels while the next tile computes.
//   members    The sequences of a tile.
//   chunks     W_hh is held in chunks of 128 x 128. Four chunks fill half of a multiprocessor's registers.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/lstm/lstm.hpp"

namespace lockstep::fused {

constexpr int kBlockUnits = 32;
constexpr int kTileSequences = 8;
constexpr int kProductThreads = 256;
constexpr int kCellThreads = kBlockUnits * kTileSequences / 2;
constexpr int kThreads = kProductThreads + kCellThreads;
constexpr int kMaxTiles = 4;  // of one group in one launch; three already hide the exchange
constexpr int kChunkUnits = 128;
constexpr int kChunkFragments = 8;  // 16 x 16 pieces of a chunk that one warp holds
constexpr int kRegisterChunks = 4;
constexpr int kChunkBytes = kChunkUnits * kChunkUnits * 2;

// How many of a block's chunks are in registers.
LOCKSTEP_HOST_DEVICE constexpr int held_chunks(int chunks) {
  return chunks < kRegisterChunks ? chunks : kRegisterChunks;
}

enum class Pass { forward, backward };

// No collective runs beside the forward pass, so that has the whole GPU.
inline int multiprocessors_for(Pass pass, const DeviceInfo& limits) {
  return limits.multiprocessors - (pass == Pass::backward ? limits.reserved_in_backward : 0);
}

struct Geometry {
  int hidden = 0;
  int directions = 0;

  // There is never just one, as st.async is undefined in a cluster of one block.
  LOCKSTEP_HOST_DEVICE int blocks() const { return hidden > kBlockUnits ? ceil_div(hidden, kBlockUnits) : 2; }
  // Units past `hidden` have zero weights, so their h and their gradients stay zero.
  LOCKSTEP_HOST_DEVICE int padded() const { return blocks() * kBlockUnits; }
  // A thread moves two units of y or dy at once.
  LOCKSTEP_HOST_DEVICE int even() const { return round_up(hidden, 2); }
  LOCKSTEP_HOST_DEVICE int chunks() const { return ceil_div(hidden, kChunkUnits); }

  // Inside the fused kernels a token's gates are ordered (direction, unit, gate), so that a thread moves the four of
  // its cell in one access. PyTorch's order is (direction, gate, unit).
  LOCKSTEP_HOST_DEVICE int gate_cols() const { return directions * padded() * kGates; }
  LOCKSTEP_HOST_DEVICE int pytorch_row(int direction, int unit, int gate) const {
    return unit < hidden ? (direction * kGates + gate) * hidden + unit : -1;
  }
  LOCKSTEP_HOST_DEVICE int pytorch_row(int gate_col) const {
    return pytorch_row(gate_col / kGates / padded(), gate_col / kGates % padded(), gate_col % kGates);
  }
};

inline Geometry geometry_of(const LstmShape& shape) { return {static_cast<int>(shape.hidden), shape.directions}; }

struct WeightPlace {
  int unit = 0;  // whose gate this weight feeds
  int gate = 0;
  int source = 0;  // the unit of h that it multiplies
};

// Which weight sits at (row, col) of one warp's 16 x 16 fragment. The rows are ordered for what follows the product.
LOCKSTEP_HOST_DEVICE inline WeightPlace weight_in_fragment(Pass pass, int block, int chunk, int fragment, int warp,
                                                           int row, int col) {
  if (pass == Pass::forward) {
    // A warp has 8 units and one half of each chunk. Even fragments hold i and f, and odd ones g and o.
    return {block * kBlockUnits + warp % 4 * 8 + row % 8, fragment % 2 * 2 + row / 8,
            chunk * kChunkUnits + warp / 4 * 64 + fragment / 2 * 16 + col};
  }
  const int depth = fragment * 16 + col;
  // Transposed. A thread gets two neighbouring units of dh, which go to the same block.
  return {block * kBlockUnits + depth / kGates, depth % kGates,
          chunk * kChunkUnits + warp * 16 + row % 8 * 2 + row / 8};
}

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

}  // namespace lockstep::fused
