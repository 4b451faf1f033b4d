#include "engine/data/prepare/samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/io/all_finite.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

Selection Selection::all_of(std::shared_ptr<const SequenceSet> set) {
  Selection selection{std::move(set)};
  selection.parts.reserve(selection.set->sequences.size());
  for (const RowRange& sequence : selection.set->sequences) selection.parts.push_back({&sequence, sequence});
  return selection;
}

std::span<const Index> Selection::gaps_in(const RowRange& rows) const {
  if (!gaps) return {};
  return {std::ranges::upper_bound(*gaps, rows.first), std::ranges::upper_bound(*gaps, rows.last())};
}

Index count_known_targets(const Rows& targets, Index first, Index rows) {
  Index known = 0;
  targets.for_each_piece(first, rows, [&](Index /*row*/, std::span<const float> values) {
    known += std::ranges::count_if(values, [](float value) { return std::isfinite(value); });
  });
  return known;
}

SampleList::SampleList(const Selection& selection, int window, WindowTargets needed, int horizon)
    : set_(selection.set), window_(window), horizon_(horizon) {
  if (!set_->targets_by_step) needed = WindowTargets::none;
  Index longest_part = 0;
  for (const Selection::Part& part : selection.parts) {
    longest_part = std::max(longest_part, part.rows.length);
    window == 0 ? add_whole(part, needed) : add_windows(part, selection.gaps_in(part.rows), needed);
  }
  longest_ = window > 0 ? window : static_cast<int>(longest_part);
  if (size_ == 0) fail_empty(selection, longest_part);
}

double SampleList::mean_length() const {
  if (window_ > 0) return window_;
  Index rows = 0;
  for (const Run& run : runs_) rows += run.part.rows.length;
  return static_cast<double>(rows) / static_cast<double>(size_);
}

void SampleList::fail_empty(const Selection& selection, Index longest_part) const {
  const std::string file = set_->path.string();
  if (left_out_.without_targets > 0) {
    throw InputError(fmt::format("{}: no {}{} has the targets that it needs", file, window_ > 0 ? "window" : "sequence",
                                 selection.side));
  }
  if (left_out_.spanning_gaps > 0) {
    throw InputError(fmt::format(
        "{}: every window{} would span a gap in time, such as that before {}; lower {}, or allow longer gaps with {}",
        file, selection.side, left_out_.first_gap, setting::kWindow, setting::kMaxGap));
  }
  const std::string needs = horizon_ > 0 ? fmt::format("the window and the horizon are {} steps", window_ + horizon_)
                                         : fmt::format("the window is {} steps", window_);
  throw InputError(fmt::format("{}: {}, but the longest sequence{} has {}; lower {}{}", file, needs, selection.side,
                               longest_part, setting::kWindow,
                               horizon_ > 0 ? fmt::format(" or {}", setting::kHorizon) : ""));
}

void SampleList::add_whole(const Selection::Part& part, WindowTargets needed) {
  if (part.rows.length > kLongestSample) {
    throw InputError(fmt::format("{}: {} has {} steps, over the limit of {}; cut it into samples with {}",
                                 set_->path.string(), set_->origin_of(*part.whole, std::nullopt).name, part.rows.length,
                                 kLongestSample, setting::kWindow));
  }
  if (needed == WindowTargets::some && count_known_targets(set_->targets, part.rows.first, part.rows.length) == 0) {
    ++left_out_.without_targets;
    return;
  }
  runs_.push_back({part, size_++});
}

void SampleList::add_windows(const Selection::Part& part, std::span<const Index> gaps, WindowTargets needed) {
  const auto windows_in = [&](Index rows) { return std::max<Index>(rows - window_ - horizon_ + 1, 0); };
  Index spanning = windows_in(part.rows.length);
  if (spanning == 0) return;
  Index first = part.rows.first;
  for (std::size_t gap = 0; gap <= gaps.size(); ++gap) {
    const Index end = gap < gaps.size() ? gaps[gap] : part.rows.last() + 1;
    const Index count = windows_in(end - first);
    const Index size_before = size_;
    if (count > 0) add_with_targets(*part.whole, {part.rows.sequence, first + window_ - 1, count}, needed);
    left_out_.without_targets += count - (size_ - size_before);
    spanning -= count;
    first = end;
  }
  if (spanning > 0 && left_out_.spanning_gaps == 0) left_out_.first_gap = set_->origin_of(*part.whole, gaps[0]).name;
  left_out_.spanning_gaps += spanning;
}

// `ends` are the last rows of consecutive windows.
void SampleList::add_with_targets(const RowRange& whole, const RowRange& ends, WindowTargets needed) {
  Index run_start = ends.first;
  const auto end_run_before = [&](Index end) {
    if (end > run_start) {
      runs_.push_back({{&whole, {ends.sequence, run_start - window_ + 1, end - run_start + window_ - 1}}, size_});
      size_ += end - run_start;
    }
    run_start = end + 1;
  };
  if (needed == WindowTargets::none) return end_run_before(ends.last() + 1);

  // A window's targets are in the `reach` rows up to `horizon_` rows after its end. One row decides: without a mask any
  // that lacks a value, and with one any that has a value.
  const bool masked = needed == WindowTargets::some || needed == WindowTargets::some_of_last;
  const bool of_last = needed == WindowTargets::last || needed == WindowTargets::some_of_last;
  const Index reach = horizon_ > 0 ? horizon_ : of_last ? 1 : window_;
  const Index cols = set_->targets.cols;
  const Index first_row = ends.first + horizon_ - reach + 1;
  Index deciding_row = first_row - 1;
  set_->targets.for_each_piece(first_row, ends.length + reach - 1, [&](Index row, std::span<const float> values) {
    for (; !values.empty(); values = values.subspan(cols), ++row) {
      const std::span<const float> own = values.first(cols);
      if (masked ? std::ranges::any_of(own, [](float value) { return std::isfinite(value); }) : !all_finite(own))
        deciding_row = row;
      if (row - horizon_ >= ends.first && (deciding_row > row - reach) != masked) end_run_before(row - horizon_);
    }
  });
  end_run_before(ends.last() + 1);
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
