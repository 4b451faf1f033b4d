#include "kernels/sequence/packing.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

void reject_batch(const char* reason) {
  throw InputError(fmt::format("a batch {}; lower {}", reason, setting::kBatch));
}

// A large batch has few different lengths, so counting them is several times quicker than comparing.
std::vector<Sample> longest_first(std::span<const Sample> samples) {
  constexpr Index kMostLengthsASample = 8;
  std::vector<Sample> sorted(samples.begin(), samples.end());
  if (std::ranges::is_sorted(sorted, std::greater{}, &Sample::length)) return sorted;
  const auto [shortest, longest] = std::ranges::minmax(samples, {}, &Sample::length);
  const Index lengths = Index{longest.length} - shortest.length + 1;
  if (lengths > kMostLengthsASample * std::ssize(samples)) {
    std::ranges::stable_sort(sorted, std::greater{}, &Sample::length);
    return sorted;
  }
  std::vector<std::size_t> places(lengths);
  for (const Sample& sample : samples) ++places[longest.length - sample.length];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), std::size_t{0});
  for (const Sample& sample : samples) sorted[places[longest.length - sample.length]++] = sample;
  return sorted;
}

Packing::Packing(std::span<const Sample> samples) {
  require(!samples.empty(), "a batch has a sequence");
  const std::vector<Sample> sorted = longest_first(samples);
  require(sorted.back().length > 0, "every sequence has a step");

  ids_.reserve(sorted.size());
  lengths_.reserve(sorted.size());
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
