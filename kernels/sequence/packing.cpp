#include "kernels/sequence/packing.hpp"

#include <algorithm>
#include <limits>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

void reject_batch(const char* reason) {
  throw InputError(fmt::format("a batch {}; lower {}", reason, setting::kBatch));
}

Packing::Packing(std::span<const Sample> samples) {
  require(!samples.empty(), "a batch has a sequence");
  std::vector<Sample> sorted(samples.begin(), samples.end());
  std::ranges::stable_sort(sorted, std::greater{}, &Sample::length);
  require(sorted.back().length > 0, "every sequence has a step");

  Index tokens = 0;
  for (const Sample& sample : sorted) {
    ids_.push_back(sample.id);
    lengths_.push_back(sample.length);
    tokens += sample.length;
  }
  if (tokens > std::numeric_limits<int>::max()) reject_batch("holds over 2^31 time steps");

  offsets_.push_back(0);
  int running = static_cast<int>(lengths_.size());
  for (int step = 0; step < lengths_.front(); ++step) {
    while (lengths_[running - 1] <= step) --running;
    offsets_.push_back(offsets_.back() + running);
  }
}

PackedIndex Packing::index() const {
  return {.sequences = static_cast<int>(lengths_.size()),
          .steps = lengths_.front(),
          .tokens = offsets_.back(),
          .lengths = lengths_.data(),
          .offsets = offsets_.data(),
          .ids = ids_.data()};
}

std::size_t Packing::bytes() const {
  return ids_.size() * sizeof(Index) + (lengths_.size() + offsets_.size()) * sizeof(int);
}

void Packing::write(std::byte* host_block) const {
  Index* const after_ids = std::ranges::copy(ids_, reinterpret_cast<Index*>(host_block)).out;
  int* const after_lengths = std::ranges::copy(lengths_, reinterpret_cast<int*>(after_ids)).out;
  std::ranges::copy(offsets_, after_lengths);
}

PackedLayout Packing::layout(const std::byte* device_block) const {
  PackedIndex device = index();
  device.ids = reinterpret_cast<const Index*>(device_block);
  device.lengths = reinterpret_cast<const int*>(device.ids + ids_.size());
  device.offsets = device.lengths + lengths_.size();
  return {.host = index(), .device = device};
}

}  // namespace lockstep
