#include "engine/data/prepare/forecast_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/data/text/words.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

bool has_an_observation(SequenceSet& set, Index row) {
  const std::span<const float> values = set.inputs.held_rows(row, 1);
  for (std::size_t col = 0; col < values.size(); ++col) {
    const ChannelRole role = set.channels[col].role;
    if ((role == ChannelRole::observed || role == ChannelRole::target) && std::isfinite(values[col])) return true;
  }
  return false;
}

// Returns whether the row is whole now. The row before has been through this already.
bool repair_row(SequenceSet& set, const RowRange& sequence, Index row, MissingPolicy policy) {
  const std::span<float> values = set.inputs.held_rows(row, 1);
  for (Index col = 0; col < set.inputs.cols; ++col) {
    if (std::isfinite(values[col])) continue;
    const Channel& channel = set.channels[col];
    if (channel.role == ChannelRole::target || policy == MissingPolicy::previous) {
      if (row > sequence.first) values[col] = set.inputs.held_rows(row - 1, 1)[col];
    } else if (policy == MissingPolicy::zero) {
      values[col] = channel.categorical ? -1 : 0;
    }
  }
  return !first_gap(values, set.inputs.cols);
}

[[noreturn]] void fail_missing(const SequenceSet& set, const RowRange& sequence, Index row, Index col) {
  throw InputError(fmt::format("{}: column {} has no value; {}", set.origin_of(sequence, row).name,
                               excerpt(set.channels[col].name), missing_remedy()));
}

}  // namespace

ForecastRows repair_for_forecast(SequenceSet& set, MissingPolicy policy, DataFile& file) {
  ForecastRows rows;
  Index before_first_value = 0;
  for (const RowRange& sequence : set.sequences) {
    Index end = sequence.last() + 1;
    while (end > sequence.first && !has_an_observation(set, end - 1)) --end;
    std::optional<Index> first_whole;
    bool repaired = false;
    for (Index row = sequence.first; row <= sequence.last(); ++row) {
      const std::optional<Gap> gap = first_gap(set.inputs.held_rows(row, 1), set.inputs.cols);
      if (gap && row < end && policy == MissingPolicy::error) fail_missing(set, sequence, row, gap->channel);
      const bool whole = !gap || repair_row(set, sequence, row, policy);
      if (row >= end) continue;
      repaired = repaired || gap;
      if (whole && !first_whole) first_whole = row;
      if (!whole && first_whole) rows.unusable.push_back(row);
    }
    file.repaired += repaired && first_whole ? 1 : 0;
    file.skipped += first_whole ? 0 : 1;
    if (!first_whole) continue;
    before_first_value += *first_whole - sequence.first;
    rows.parts.push_back({&sequence, {sequence.sequence, *first_whole, end - *first_whole}});
  }
  if (rows.parts.empty()) {
    throw InputError(fmt::format("{}: {} leaves no sequence; if a column has no values, leave it out with {}",
                                 set.path.string(), setting::kMissing, setting::kDrop));
  }
  if (before_first_value > 0) {
    file.notes.push_back(
        fmt::format("{}: left out {} from before every column has had a value, as a forecast fills "
                    "nothing in from later rows.",
                    set.path.filename().string(), counted(before_first_value, "row")));
  }
  return rows;
}

}  // namespace lockstep
