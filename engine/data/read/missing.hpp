// What to do about missing values. Readers mark them as NaN; an infinity counts as missing too.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <span>

#include "engine/data/read/sequence_set.hpp"

namespace lockstep {

enum class MissingPolicy {
  error,
  drop,      // leave out each time step that lacks a value
  previous,  // repeat the channel's last known value; at the start, its first
  zero,
};

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

// What the user said stands for a missing value. A number matches by its value, and text in any letter case.
class MissingMarks {
 public:
  explicit MissingMarks(const std::vector<std::string>& marks = {});

  bool has_numbers() const { return !numbers_.empty(); }
  bool has_number(float value) const { return std::ranges::find(numbers_, value) != numbers_.end(); }
  bool has_word(std::string_view cell) const;
  // For a label or a category, which may be either.
  bool has(std::string_view cell) const;
  // Writes NaN for each of the numbers, and returns whether there was one.
  bool blank_out(std::span<float> values) const;

 private:
  std::vector<float> numbers_;
  std::vector<std::string> words_;
};

// The end of a message about a missing value.
std::string missing_remedy(const char* by_hand = "fill it in", const char* policies = "drop, previous or zero");

struct Gap {
  Index step = 0;
  Index channel = 0;
};

// `steps` has the shape [steps, channels].
std::optional<Gap> first_gap(std::span<const float> steps, Index channels);
// Steps at the end in which every channel is NaN are padding, not data.
Index length_without_padding(std::span<const float> steps, Index channels);

// Whether the targets are by step, and no step of the sequence has one.
bool lacks_step_targets(const SequenceSet& set, const RowRange& sequence);

// Repairs held rows in place, and shortens `sequence` by the steps it drops: to nothing if a channel has no value to
// repeat. Targets are never made up, so with `needs_step_targets` a step that lacks one is dropped under any policy.
// If it may drop steps, the set must have its `places`. ReadOptions explains `fills_from_later`.
void repair_gaps(SequenceSet& set, RowRange& sequence, MissingPolicy policy, bool needs_step_targets,
                 bool fills_from_later = true);

}  // namespace lockstep
