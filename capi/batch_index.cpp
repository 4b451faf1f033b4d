#include "capi/batch_index.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/staging/staging.hpp"

namespace lockstep::capi {

PackedLayout counts_of(const LockstepBatch& batch) {
  constexpr Index kMostTokens = Index{1} << 29;  // the fused kernels keep a row's number, or a mark for none, in an int
  if (batch.tokens > kMostTokens) throw InputError("a batch holds over 2^29 time steps; use a smaller one");
  const bool in_range =
      std::min(batch.sequences, batch.steps) > 0 && std::max(batch.sequences, batch.steps) <= batch.tokens;
  if (!in_range || batch.tokens > batch.sequences * batch.steps) {
    throw InputError(fmt::format("a batch of {} sequences and {} steps cannot have {} rows", batch.sequences,
                                 batch.steps, batch.tokens));
  }
  return {.host = {.sequences = static_cast<int>(batch.sequences),
                   .steps = static_cast<int>(batch.steps),
                   .tokens = static_cast<int>(batch.tokens)}};
}

BatchIndex::BatchIndex(const LockstepBatch& batch)
    : counts_(counts_of(batch).host), values_(bytes(counts_) / sizeof(int)) {
  const auto width = [&](int step) {
    return step == batch.steps ? 0 : batch.batch_sizes != nullptr ? batch.batch_sizes[step] : batch.sequences;
  };
  if (width(0) != batch.sequences) throw InputError("the first of batch_sizes must be the number of sequences");
  int* const lengths = values_.data();
  int* const offsets = lengths + counts_.sequences;
  Index rows = 0;
  for (int step = 0; step < counts_.steps; ++step) {
    if (width(step) < 1 || width(step + 1) < 0 || width(step + 1) > width(step)) {
      throw InputError("batch_sizes must be positive, and must not grow from one step to the next");
    }
    std::fill(lengths + width(step + 1), lengths + width(step), step + 1);
    rows += width(step);
    offsets[step + 1] = static_cast<int>(rows);
  }
  if (rows != batch.tokens) {
    throw InputError(fmt::format("batch_sizes add up to {} rows, but the data has {}", rows, batch.tokens));
  }
}

PackedLayout BatchIndex::upload(std::byte* device_block, Stream& stream) const {
  int* const on_device = reinterpret_cast<int*>(device_block);
  write_integers(values_, on_device, stream);
  return {.host = index_at(values_.data()), .device = index_at(on_device)};
}

PackedIndex BatchIndex::index_at(const int* values) const {
  PackedIndex index = counts_;
  index.lengths = values;
  index.offsets = values + counts_.sequences;
  return index;
}

}  // namespace lockstep::capi
