#include "engine/data/read/missing.hpp"

#include <algorithm>
#include <cmath>

#include "engine/data/text/numbers.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

bool is_missing(float value) { return !std::isfinite(value); }

// Returns the first step by which each channel has had a value, or nothing if a channel has none at all.
std::optional<Index> repeat_previous(std::span<float> steps, Index channels) {
  Index complete_from = 0;
  for (Index channel = 0; channel < channels && !steps.empty(); ++channel) {
    Index first_known = channel;
    while (first_known < std::ssize(steps) && is_missing(steps[first_known])) first_known += channels;
    if (first_known >= std::ssize(steps)) return std::nullopt;
    steps[channel] = steps[first_known];
    complete_from = std::max(complete_from, first_known / channels);
  }
  for (Index at = channels; at < std::ssize(steps); ++at) {
    if (is_missing(steps[at])) steps[at] = steps[at - channels];
  }
  return complete_from;
}

void write_zeros(std::span<float> steps, const SequenceSet& set) {
  for (Index at = 0; at < std::ssize(steps); ++at) {
    if (!is_missing(steps[at])) continue;
    steps[at] = !set.channels.empty() && set.channels[at % set.inputs.cols].categorical ? -1 : 0;
  }
}

std::optional<float> number_in(std::string_view text) {
  std::optional<double> number = parse_written_number(text, '.');
  if (!number) number = parse_written_number(text, ',');
  if (!number || std::abs(*number) > std::numeric_limits<float>::max()) return std::nullopt;
  return static_cast<float>(*number);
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

MissingMarks::MissingMarks(const std::vector<std::string>& marks) {
  for (const std::string& mark : marks) {
    for (const std::string& part : number_in(trimmed(mark)) ? std::vector{mark} : split_list(mark)) {
      const std::optional<float> number = number_in(trimmed(part));
      number ? numbers_.push_back(*number) : words_.push_back(folded(part));
    }
    if (mark.find(',') != std::string::npos) words_.push_back(folded(mark));
  }
}

bool MissingMarks::has_word(std::string_view cell) const {
  return !words_.empty() && std::ranges::find(words_, folded(cell)) != words_.end();
}

bool MissingMarks::has(std::string_view cell) const {
  return has_word(cell) || (has_numbers() && has_number(number_in(cell).value_or(kMissing)));
}

bool MissingMarks::blank_out(std::span<float> values) const {
  bool any = false;
  for (const float number : numbers_) {
    for (float& value : values) {
      any = any || value == number;
      if (value == number) value = kMissing;
    }
  }
  return any;
}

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

bool lacks_step_targets(const SequenceSet& set, const RowRange& sequence) {
  if (!set.targets_by_step) return false;
  bool lacks = true;
  set.targets.for_each_piece(sequence.first, sequence.length, [&](Index /*row*/, std::span<const float> values) {
    lacks = lacks && std::ranges::all_of(values, is_missing);
  });
  return lacks;
}

void repair_gaps(SequenceSet& set, RowRange& sequence, MissingPolicy policy, bool needs_step_targets,
                 bool fills_from_later) {
  const std::span<float> steps = set.inputs.held_rows(sequence.first, sequence.length);
  if (policy == MissingPolicy::zero) write_zeros(steps, set);
  if (policy == MissingPolicy::previous) {
    const std::optional<Index> complete_from = repeat_previous(steps, set.inputs.cols);
    const Index left_out = complete_from && !fills_from_later ? *complete_from : 0;
    sequence.first += left_out;
    sequence.length = complete_from ? sequence.length - left_out : 0;
  }
  if (policy == MissingPolicy::drop || needs_step_targets) drop_steps(set, sequence, needs_step_targets);
}

}  // namespace lockstep
