// A turn's sums in shared memory. A thread works on one pair of each sum. But they come from device memory and go back
// there in pieces of 16 bytes, as fewer accesses leave more room for the messages. Half a warp moves its own member's.
#pragma once

#include "kernels/lstm/fused/resident/team_turns.cuh"

namespace lockstep::fused::resident {

template <class B>
class alignas(16) StagedSums {
  using Element = typename B::Element;
  using Pair = typename B::Pair;
  static constexpr int kPiecePairs = sizeof(uint4) / sizeof(Pair);
  static constexpr int kOwnPieces = kSums / kPiecePairs;

 public:
  // Where the pieces that this thread moves lie. Only the first `read_sums` are read, and the others start as zeros.
  struct Pieces {
    Column<Element> columns[2];
    int first_place = kept(place_of(sum_of(0), cell_member() * kBlockPairs + first_pair()));
    bool reads_last;

    __device__ Pieces(const Arguments& arguments, int read_sums)
        : columns{column_of(arguments, 0), column_of(arguments, kOwnPieces - 1)},
          reads_last(sum_of(kOwnPieces - 1) < read_sums) {}

    __device__ int place(int piece) const { return first_place + piece * kPiecePairs * kCellThreads; }
  };

  __device__ void fill(const Pieces& own, int row) {
#pragma unroll
    for (int i = 0; i < kOwnPieces; ++i) {
      copy_ahead(own.columns[i], row, piece_at(own.place(i)), i + 1 < kOwnPieces || own.reads_last);
    }
  }

  // The four values of each of this thread's two units.
  __device__ void unpack(Quad (&values)[2]) const {
    __syncwarp();
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      const float2 pair = B::unpack(pairs_[place_of(sum, cell_thread())]);
      values[0][sum] = pair.x;
      values[1][sum] = pair.y;
    }
  }

  __device__ void store(const Pieces& own, int row, const Quad (&values)[2]) {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) {
      pairs_[place_of(sum, cell_thread())] = B::pack({values[0][sum], values[1][sum]});
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kOwnPieces; ++i) own.columns[i].store(row, piece_at(own.place(i)));
  }

 private:
  // In odd sums a warp's two members change places, so that the pieces do not collide in a bank.
  __device__ static int place_of(int sum, int thread) { return sum * kCellThreads + (thread ^ sum % 2 * kBlockPairs); }

  __device__ static int sum_of(int piece) { return piece * kPiecePairs + cell_pair() * kPiecePairs / kBlockPairs; }
  __device__ static int first_pair() { return cell_pair() * kPiecePairs % kBlockPairs; }
  __device__ static Column<Element> column_of(const Arguments& arguments, int piece) {
    const Geometry& geometry = arguments.geometry;
    const int unit = static_cast<int>(blockIdx.x) * kBlockUnits + 2 * first_pair();
    return {arguments.sums, geometry.sum_cols(), geometry.first_col(direction_of(arguments), sum_of(piece)) + unit,
            unit < geometry.padded()};
  }

  __device__ uint4& piece_at(int place) { return reinterpret_cast<uint4&>(pairs_[place]); }

  Pair pairs_[kSums * kCellThreads];
};

}  // namespace lockstep::fused::resident
