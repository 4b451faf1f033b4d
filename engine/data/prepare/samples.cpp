#include "engine/data/prepare/samples.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/data/read/missing.hpp"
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

}  // namespace

Selection Selection::all_of(std::shared_ptr<const SequenceSet> set) {
  Selection selection{std::move(set)};
  selection.parts.reserve(selection.set->sequences.size());
  for (const RowRange& sequence : selection.set->sequences) selection.parts.push_back({&sequence, sequence});
  return selection;
}

Selection hold_out(Selection& selection, double fraction, int window, RandomKey key) {
  const SequenceSet& set = *selection.set;
  const std::vector<Selection::Part> parts = std::exchange(selection.parts, {});
  Selection held{selection.set};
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
  if (window != 1) {
    selection.parts = {{whole, {rows.sequence, rows.first, rows.length - count}}};
    held.parts = {{whole, {rows.sequence, rows.first + rows.length - count, count}}};
    return held;
  }
  for (Index row = 0; row < rows.length; ++row) draws.push_back(key.child(row).below(UINT64_MAX));
  const std::vector<bool> chosen = lowest(draws, count);
  for (Index row = 0; row < rows.length; ++row) {
    std::vector<Selection::Part>& side = (chosen[row] ? held : selection).parts;
    if (row == 0 || chosen[row] != chosen[row - 1]) side.push_back({whole, {rows.sequence, rows.first + row, 0}});
    ++side.back().rows.length;
  }
  return held;
}

SampleList::SampleList(const Selection& selection, int window, WindowTargets needed)
    : set_(selection.set), window_(window) {
  Index longest_part = 0;
  for (const Selection::Part& part : selection.parts) {
    longest_part = std::max(longest_part, part.rows.length);
    if (window == 0 && part.rows.length > kLongestSample) {
      throw InputError(fmt::format("{}: {} has {} steps, over the limit of {}; cut it into samples with {}",
                                   set_->path.string(), set_->origin_of(*part.whole, std::nullopt).name,
                                   part.rows.length, kLongestSample, setting::kWindow));
    }
    if (part.rows.length < window) {
      ++too_short_;
    } else if (window > 0 && needed != WindowTargets::none && set_->targets_by_step) {
      add_windows_with_targets(part, needed);
    } else {
      add(part);
    }
  }
  longest_ = window > 0 ? window : static_cast<int>(longest_part);
  if (size_ > 0) return;
  if (longest_part >= window) throw InputError(set_->path.string() + ": no window has the targets that it needs");
  const bool whole = selection.parts.size() == set_->sequences.size() &&
                     selection.parts[0].rows.length == selection.parts[0].whole->length;
  throw InputError(fmt::format(
      "{}: the window is {} steps, but the longest sequence{} has {}; lower {}", set_->path.string(), window,
      whole ? "" : fmt::format(" on one side of {}", setting::kHoldout), longest_part, setting::kWindow));
}

void SampleList::add(const Selection::Part& part) {
  runs_.push_back({part, size_});
  size_ += window_ > 0 ? part.rows.length - window_ + 1 : 1;
}

void SampleList::add_windows_with_targets(const Selection::Part& part, WindowTargets needed) {
  const Rows& targets = set_->targets;
  Index first_end = part.rows.first + window_ - 1;
  const auto close_before = [&](Index row) {
    if (row > first_end)
      add({part.whole, {part.rows.sequence, first_end - window_ + 1, row - first_end + window_ - 1}});
    first_end = std::max(first_end, row + (needed == WindowTargets::all ? window_ : 1));
  };
  targets.for_each_piece(part.rows.first, part.rows.length, [&](Index row, std::span<const float> values) {
    if (!first_gap(values, targets.cols)) return;
    for (Index at = 0; at < std::ssize(values); at += targets.cols) {
      if (first_gap(values.subspan(at, targets.cols), targets.cols)) close_before(row + at / targets.cols);
    }
  });
  close_before(part.rows.last() + 1);
}

const SampleList::Run& SampleList::run_of(Index sample) const {
  require(sample >= 0 && sample < size_, "a sample is in its list");
  return window_ == 0 ? runs_[sample] : *(std::ranges::upper_bound(runs_, sample, {}, &Run::first_sample) - 1);
}

RowRange SampleList::operator[](Index sample) const {
  const Run& run = run_of(sample);
  const RowRange& rows = run.part.rows;
  return window_ == 0 ? rows : RowRange{rows.sequence, rows.first + sample - run.first_sample, window_};
}

SampleOrigin SampleList::origin_of(Index sample) const {
  return set_->origin_of(sequence_of(sample), window_ > 0 ? std::optional((*this)[sample].last()) : std::nullopt);
}

}  // namespace lockstep
