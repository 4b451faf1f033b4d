#include "engine/data/prepare/split.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/data/text/words.hpp"
#include "engine/data/time/iso.hpp"
#include "engine/io/fingerprint.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

// Which of the items have the `count` lowest draws.
std::vector<bool> lowest(const std::vector<std::uint64_t>& draws, Index count) {
  std::vector<std::uint64_t> sorted = draws;
  std::ranges::nth_element(sorted, sorted.begin() + count);
  std::vector<bool> chosen(draws.size());
  for (std::size_t i = 0; i < draws.size(); ++i) chosen[i] = draws[i] < sorted[count];
  return chosen;
}

Index share_of(Index count, double fraction) {
  return std::clamp<Index>(std::llround(fraction * static_cast<double>(count)), 1, count - 1);
}

std::uint64_t draw_for(const SequenceSet& set, Index sequence, RandomKey key) {
  if (set.ids.size() == 0) return key.child(sequence).below(UINT64_MAX);
  Fingerprint id;
  id.add(std::as_bytes(std::span(set.ids[sequence])));
  return key.child(id.value()).below(UINT64_MAX);
}

void add_row(Selection& side, const RowRange& whole, Index row) {
  if (side.parts.empty() || side.parts.back().whole != &whole || side.parts.back().rows.last() + 1 != row)
    side.parts.push_back({&whole, {whole.sequence, row, 0}});
  ++side.parts.back().rows.length;
}

double moment_to_split_at(const Selection& selection, const std::string& time) {
  const SequenceSet& set = *selection.set;
  if (set.moments.empty()) {
    throw InputError(fmt::format("{} needs the times of {}; name their column with {}, or use {}", setting::kValidFrom,
                                 set.path.string(), setting::kTime, setting::kHoldout));
  }
  if (const std::optional<double> moment = moment_in(time, set)) return *moment;
  throw InputError(fmt::format("{} is {}, but it must be written as a time such as {}", setting::kValidFrom,
                               excerpt(time),
                               iso_text(set.moment_of(selection.parts.front().rows.first), set, std::nullopt)));
}

std::string span_of_times(const SequenceSet& set, const std::vector<Selection::Part>& parts) {
  double first = INFINITY;
  double last = -INFINITY;
  for (const Selection::Part& part : parts) {
    for (Index row = part.rows.first; row <= part.rows.last(); ++row) {
      first = std::min(first, set.moment_of(row));
      last = std::max(last, set.moment_of(row));
    }
  }
  return fmt::format("{} to {}", iso_text(first, set, std::nullopt), iso_text(last, set, std::nullopt));
}

}  // namespace

Selection hold_out(Selection& selection, double fraction, int window, int horizon, RandomKey key) {
  const SequenceSet& set = *selection.set;
  const std::vector<Selection::Part> parts = std::exchange(selection.parts, {});
  selection.side = fmt::format(" on one side of {}", setting::kHoldout);
  Selection held = selection;
  std::vector<std::uint64_t> draws;
  if (parts.size() > 1) {
    for (const Selection::Part& part : parts) draws.push_back(draw_for(set, part.rows.sequence, key));
    const std::vector<bool> chosen = lowest(draws, share_of(std::ssize(parts), fraction));
    for (std::size_t i = 0; i < parts.size(); ++i) (chosen[i] ? held : selection).parts.push_back(parts[i]);
    return held;
  }

  const auto& [whole, rows] = parts.front();
  if (rows.length < 2 || !(set.targets_by_step || set.targets.cols == 0 || window > 0)) {
    throw InputError(fmt::format("{} has one sequence, so {} has nothing to set aside; give {} or {}",
                                 set.path.string(), setting::kHoldout, setting::kId, setting::kWindow));
  }
  const Index count = share_of(rows.length, fraction);
  if (window != 1 || horizon > 0) {
    const Index history = horizon > 0 ? std::min<Index>(window, rows.length - count) : 0;
    selection.parts = {{whole, {rows.sequence, rows.first, rows.length - count}}};
    held.parts = {{whole, {rows.sequence, rows.first + rows.length - count - history, count + history}}};
    return held;
  }
  for (Index row = 0; row < rows.length; ++row) draws.push_back(key.child(row).below(UINT64_MAX));
  const std::vector<bool> chosen = lowest(draws, count);
  for (Index row = 0; row < rows.length; ++row) add_row(chosen[row] ? held : selection, *whole, rows.first + row);
  return held;
}

Selection split_at_time(Selection& selection, const std::string& time, std::optional<Index> history) {
  const SequenceSet& set = *selection.set;
  const double moment = moment_to_split_at(selection, time);
  const std::vector<Selection::Part> parts = std::exchange(selection.parts, {});
  Selection later = selection;
  selection.side = fmt::format(" before {}", setting::kValidFrom);
  later.side = fmt::format(" from {} on", setting::kValidFrom);
  for (const auto& [whole, rows] : parts) {
    if (history == 0) {  // single rows need not be in order
      for (Index row = rows.first; row <= rows.last(); ++row)
        add_row(set.moment_of(row) < moment ? selection : later, *whole, row);
      continue;
    }
    Index before = 0;
    while (before < rows.length && set.moment_of(rows.first + before) < moment) ++before;
    if (!history && before < rows.length) before = 0;
    const Index start = std::max<Index>(before - history.value_or(0), 0);
    if (before > 0) selection.parts.push_back({whole, {rows.sequence, rows.first, before}});
    if (before < rows.length) later.parts.push_back({whole, {rows.sequence, rows.first + start, rows.length - start}});
  }
  if (!selection.parts.empty() && !later.parts.empty()) return later;
  throw InputError(fmt::format("{} {} leaves nothing to {} on: the times of {} go from {}", setting::kValidFrom, time,
                               later.parts.empty() ? "validate" : "train", set.path.string(),
                               span_of_times(set, parts)));
}

}  // namespace lockstep
