#include "engine/data/read/table/grouping.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

enum class Trend { rising, falling, mixed };  // best first

// A counting sort of the rows' numbers. Ids are numbered as they first come, so if they never fall no row need move.
void group_by_id(SequenceSet& set, const GrowingArray<std::uint32_t>& row_ids) {
  set.sequences.resize(std::max<Index>(set.ids.size(), 1));
  if (row_ids.empty()) set.sequences[0].length = set.inputs.count();
  for (const std::uint32_t id : row_ids) ++set.sequences[id].length;
  for (Index id = 1; id < std::ssize(set.sequences); ++id) {
    set.sequences[id].sequence = id;
    set.sequences[id].first = set.sequences[id - 1].last() + 1;
  }
  if (std::ranges::is_sorted(row_ids)) return;

  set.places.grow(row_ids.size());
  std::vector<std::uint32_t> next(set.sequences.size());
  std::ranges::transform(set.sequences, next.begin(), &RowRange::first);
  for (Index row = 0; row < row_ids.size(); ++row) set.places[next[row_ids[row]]++] = row;
}

// Moves half of the columns at a time, so that the temporary copy is only half as large as the table.
void gather(Rows& rows, const GrowingArray<std::uint32_t>& places) {
  constexpr Index kRowsAhead = 16;  // each row is a cache miss
  const Index strip = ceil_div(rows.cols, Index{2});
  GrowingArray<float> copy;
  if (rows.cols > 0) copy.grow(places.size() * strip);
  for (Index first = 0; first < rows.cols; first += strip) {
    const Index width = std::min(strip, rows.cols - first);
    for (Index row = 0; row < places.size(); ++row) {
      if (row + kRowsAhead < places.size()) {
        const float* ahead = &rows.held[places[row + kRowsAhead] * rows.cols + first];
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + width - 1);
      }
      for (Index col = 0; col < width; ++col)
        copy[row * width + col] = rows.held[places[row] * rows.cols + first + col];
    }
    for (Index row = 0; row < places.size(); ++row) {
      for (Index col = 0; col < width; ++col) rows.held[row * rows.cols + first + col] = copy[row * width + col];
    }
  }
}

class TimeSorter {
 public:
  TimeSorter(ScannedTable& table, const TextLines& lines) : set_(table.set), times_(table.times), lines_(lines) {}

  // The trend of the least ordered sequence.
  Trend trend() {
    Trend worst = Trend::rising;
    disorder_line_ = repeat_line_ = 0;
    for (const RowRange& sequence : set_.sequences) worst = std::max(worst, trend_of(sequence));
    return worst;
  }

  void swap_days_and_months() {
    for (double& time : times_) time = swap_day_and_month(time);
  }

  void sort() {
    if (set_.places.empty()) set_.add_places(set_.inputs.count());
    for (const RowRange& sequence : set_.sequences) {
      const std::span<std::uint32_t> rows(&set_.places[sequence.first], sequence.length);
      const Trend own = trend_of(sequence);
      if (own == Trend::falling) std::ranges::reverse(rows);
      if (own != Trend::mixed) continue;
      std::ranges::sort(rows, {}, [&](std::uint32_t place) { return std::pair(times_[place], place); });
      const auto same = std::ranges::adjacent_find(rows, {}, [&](std::uint32_t place) { return times_[place]; });
      if (same == rows.end()) continue;
      // Most likely several sequences are being taken for one, and sorting would shuffle them together.
      lines_.fail_at(set_.lines[same[1]],
                     fmt::format("the rows are not in time order, and this one has the time of line {}; if they are of "
                                 "different sequences, name the {} them apart with {}, or else {}",
                                 set_.lines[same[0]], set_.ids.size() > 0 ? "columns that tell" : "column that tells",
                                 setting::kId, file_order_remedy()));
    }
  }

  Index disorder_line() const { return disorder_line_; }
  Index repeat_line() const { return repeat_line_; }

 private:
  Trend trend_of(const RowRange& sequence) {
    const auto place = [&](Index row) { return set_.places.empty() ? row : set_.places[row]; };
    bool rises = false;
    bool falls = false;
    for (Index row = sequence.first + 1; row <= sequence.last(); ++row) {
      const double change = times_[place(row)] - times_[place(row - 1)];
      rises = rises || change > 0;
      falls = falls || change < 0;
      if (change == 0 && repeat_line_ == 0) repeat_line_ = set_.lines[place(row)];
      if (!rises || !falls) continue;
      if (disorder_line_ == 0) disorder_line_ = set_.lines[place(row)];
      return Trend::mixed;
    }
    return falls ? Trend::falling : Trend::rising;
  }

  SequenceSet& set_;
  GrowingArray<double>& times_;
  const TextLines& lines_;
  Index disorder_line_ = 0;
  Index repeat_line_ = 0;
};

void sort_by_time(ScannedTable& table, const TimeParser& times, std::optional<DateOrder> remembered,
                  const TextLines& lines, Grouping& grouping) {
  TimeSorter sorter(table, lines);
  Trend trend = sorter.trend();
  std::string ambiguity = times.ambiguity();
  // The reading in which the rows are in order is the right one.
  if (times.either_order() && trend != Trend::rising) {
    sorter.swap_days_and_months();
    const Trend day_first = sorter.trend();
    if (day_first > trend || (day_first == trend && remembered == DateOrder::month_first))
      sorter.swap_days_and_months();
    trend = sorter.trend();
    if (remembered == DateOrder::day_first || remembered == DateOrder::month_first) ambiguity.clear();
  }
  if (trend == Trend::mixed && !ambiguity.empty()) {
    lines.fail_at(sorter.disorder_line(), fmt::format("the rows are not in time order here, and {}", ambiguity));
  }
  grouping.sorted = trend != Trend::rising;
  if (grouping.sorted) sorter.sort();
  grouping.repeated_time_line = sorter.repeat_line();
}

}  // namespace

Grouping group_rows(ScannedTable& table, const TimeParser& times, std::optional<DateOrder> remembered,
                    const TextLines& lines) {
  SequenceSet& set = table.set;
  group_by_id(set, std::exchange(table.row_ids, {}));
  Grouping grouping{.interleaved = !set.places.empty()};
  if (!table.times.empty()) sort_by_time(table, times, remembered, lines, grouping);
  table.times = {};
  gather(set.inputs, set.places);
  gather(set.targets, set.places);
  return grouping;
}

}  // namespace lockstep
