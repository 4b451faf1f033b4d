// Variable-length sequences without padding. Sequences are sorted longest first; a sequence's place in that order is
// its slot. Rows hold step 0 of every sequence, then step 1 of those that have one, and so on:
//
//   lengths 3, 2, 1:   a0 b0 c0 | a1 b1 | a2      offsets 0, 3, 5, 6
//
// So one time step is one dense matrix, and the sequences still running are always its first rows.
#pragma once

#include <span>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

struct TokenPlace {
  int slot = 0;
  int step = 0;
};

// The index arrays of a packed batch, in host or in device memory.
struct PackedIndex {
  int sequences = 0;
  int steps = 0;  // of the longest sequence
  int tokens = 0;
  const int* lengths = nullptr;  // by slot
  const int* offsets = nullptr;  // steps + 1 entries: the first row of each step
  const Index* ids = nullptr;    // by slot: names the sample in the whole data set, and keys its random numbers

  LOCKSTEP_HOST_DEVICE int row(int slot, int step) const { return offsets[step] + slot; }
  LOCKSTEP_HOST_DEVICE int width(int step) const {
    return step >= 0 && step < steps ? offsets[step + 1] - offsets[step] : 0;
  }

  LOCKSTEP_HOST_DEVICE TokenPlace place(int token) const {
    int low = 0;
    for (int high = steps; high - low > 1;) {
      const int middle = (low + high) / 2;
      (offsets[middle] <= token ? low : high) = middle;
    }
    return {token - offsets[low], low};
  }
};

// The same index twice: the host plans launches from one, and kernels read the other.
struct PackedLayout {
  PackedIndex host;
  PackedIndex device;
};

struct Sample {
  Index id = 0;
  int length = 0;
};

// Throws the InputError for a batch that is too large. It is out of line because nvcc cannot compile fmt.
[[noreturn]] void reject_batch(const char* reason);

// Samples of one length keep their order.
std::vector<Sample> longest_first(std::span<const Sample> samples);

// Sorts samples that come in any order, and owns the host's index arrays.
class Packing {
 public:
  explicit Packing(std::span<const Sample> samples);

  PackedIndex index() const;

  // The arrays as one block, for a single copy to the device.
  std::size_t bytes() const;
  void write(std::byte* host_block) const;
  // Valid while this object lives and `device_block` holds what write() wrote.
  PackedLayout layout(const std::byte* device_block) const;

 private:
  std::vector<Index> ids_;
  std::vector<int> lengths_;
  std::vector<int> offsets_;
};

}  // namespace lockstep
