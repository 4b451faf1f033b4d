#include "engine/data/read/missing.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

bool is_missing(float value) { return !std::isfinite(value); }

// Returns false if a channel has no value at all.
bool repeat_previous(std::span<float> steps, Index channels) {
  if (steps.empty()) return true;
  for (Index channel = 0; channel < channels; ++channel) {
    Index first_known = channel;
    while (first_known < std::ssize(steps) && is_missing(steps[first_known])) first_known += channels;
    if (first_known >= std::ssize(steps)) return false;
    steps[channel] = steps[first_known];
  }
  for (Index at = channels; at < std::ssize(steps); ++at) {
    if (is_missing(steps[at])) steps[at] = steps[at - channels];
  }
  return true;
}

void drop_steps(SequenceSet& set, RowRange& sequence, bool needs_step_targets) {
  const auto lacks = [](Rows& rows, Index row) { return std::ranges::any_of(rows.held_rows(row, 1), is_missing); };
  const Index held_from = set.inputs.mapped_count();
  Index kept = sequence.first;
  for (Index row = sequence.first; row <= sequence.last(); ++row) {
    if (lacks(set.inputs, row) || (needs_step_targets && lacks(set.targets, row))) continue;
    if (kept != row) {
      std::ranges::copy(set.inputs.held_rows(row, 1), set.inputs.held_rows(kept, 1).begin());
      if (set.targets_by_step) std::ranges::copy(set.targets.held_rows(row, 1), set.targets.held_rows(kept, 1).begin());
      set.places[kept - held_from] = set.places[row - held_from];
    }
    ++kept;
  }
  sequence.length = kept - sequence.first;
}

}  // namespace

std::string missing_remedy(const char* by_hand, const char* policies) {
  return fmt::format("{}, or pass {} {}", by_hand, setting::kMissing, policies);
}

std::optional<Gap> first_gap(std::span<const float> steps, Index channels) {
  // Nearly always there is none, and a loop that cannot stop early is vectorised.
  int gaps = 0;
  for (const float value : steps) gaps |= is_missing(value) ? 1 : 0;
  if (gaps == 0) return std::nullopt;
  const Index at = std::ranges::find_if(steps, is_missing) - steps.begin();
  return Gap{at / channels, at % channels};
}

Index length_without_padding(std::span<const float> steps, Index channels) {
  Index values = std::ssize(steps);
  while (values > 0 && std::isnan(steps[values - 1])) --values;
  return ceil_div(values, channels);
}

void repair_gaps(SequenceSet& set, RowRange& sequence, MissingPolicy policy, bool needs_step_targets) {
  const std::span<float> steps = set.inputs.held_rows(sequence.first, sequence.length);
  if (policy == MissingPolicy::zero) std::ranges::replace_if(steps, is_missing, 0.0F);
  if (policy == MissingPolicy::previous && !repeat_previous(steps, set.inputs.cols)) sequence.length = 0;
  if (policy == MissingPolicy::drop || needs_step_targets) drop_steps(set, sequence, needs_step_targets);
}

}  // namespace lockstep
