#pragma once

#include <vector>

#include "capi/lockstep.h"
#include "kernels/runtime/device.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep::capi {

// A layout with only its counts, which is enough to size memory. Counts that no batch can have are an InputError.
PackedLayout counts_of(const LockstepBatch& batch);

// The lengths and offsets of a caller's batch. Batch sizes that do not go with its counts are an InputError.
class BatchIndex {
 public:
  explicit BatchIndex(const LockstepBatch& batch);

  static std::size_t bytes(const PackedIndex& counts) { return sizeof(int) * (counts.sequences + counts.steps + 1); }
  // The result is valid while this object lives.
  PackedLayout upload(std::byte* device_block, Stream& stream) const;

 private:
  PackedIndex index_at(const int* values) const;

  PackedIndex counts_;
  std::vector<int> values_;  // the lengths, and then the offsets
};

}  // namespace lockstep::capi
