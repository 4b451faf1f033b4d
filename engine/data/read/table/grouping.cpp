#include <fmt/format.h>

#include <algorithm>

#include "engine/data/read/table/stages.hpp"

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

struct TimeOrder {
  Trend trend = Trend::rising;  // of the least ordered sequence
  Index disorder_line = 0;
  Index repeat_line = 0;
};

TimeOrder order_of(const ScannedTable& table, std::span<const RowRange> sequences) {
  const SequenceSet& set = table.set;
  const auto place = [&](Index row) { return set.places.empty() ? row : set.places[row]; };
  TimeOrder order;
  for (const RowRange& sequence : sequences) {
    bool rises = false;
    bool falls = false;
    for (Index row = sequence.first + 1; row <= sequence.last() && !(rises && falls); ++row) {
      const double change = table.times[place(row)] - table.times[place(row - 1)];
      rises = rises || change > 0;
      falls = falls || change < 0;
      if (change == 0 && order.repeat_line == 0) order.repeat_line = set.lines[place(row)];
      if (rises && falls && order.disorder_line == 0) order.disorder_line = set.lines[place(row)];
    }
    if (falls) order.trend = std::max(order.trend, rises ? Trend::mixed : Trend::falling);
  }
  return order;
}

void sort_sequence(ScannedTable& table, const RowRange& sequence, const TextLines& lines) {
  SequenceSet& set = table.set;
  const std::span<std::uint32_t> rows(&set.places[sequence.first], sequence.length);
  const Trend trend = order_of(table, {&sequence, 1}).trend;
  if (trend == Trend::falling) std::ranges::reverse(rows);
  if (trend != Trend::mixed) return;
  std::ranges::sort(rows, {}, [&](std::uint32_t place) { return std::pair(table.times[place], place); });
  const auto same = std::ranges::adjacent_find(rows, {}, [&](std::uint32_t place) { return table.times[place]; });
  if (same == rows.end()) return;
  // Most likely several sequences are being taken for one, and sorting would shuffle them together.
  lines.fail_at(set.lines[same[1]],
                fmt::format("the rows are not in time order, and this one has the time of line {}; if they are of "
                            "different sequences, name the {} them apart with {}, or else {}",
                            set.lines[same[0]], set.ids.size() > 0 ? "columns that tell" : "column that tells",
                            setting::kId, file_order_remedy()));
}

void sort_by_time(ScannedTable& table, const TimeParser& times, std::optional<DateOrder> remembered,
                  const TextLines& lines) {
  SequenceSet& set = table.set;
  TimeOrder order = order_of(table, set.sequences);
  std::string ambiguity = times.ambiguity();
  // The reading in which the rows are in order is the right one.
  if (times.either_order() && order.trend != Trend::rising) {
    std::ranges::transform(table.times, table.times.begin(), swap_day_and_month);
    const Trend day_first = order_of(table, set.sequences).trend;
    if (day_first > order.trend || (day_first == order.trend && remembered == DateOrder::month_first))
      std::ranges::transform(table.times, table.times.begin(), swap_day_and_month);
    order = order_of(table, set.sequences);
    if (remembered == DateOrder::day_first || remembered == DateOrder::month_first) ambiguity.clear();
  }
  if (order.trend == Trend::mixed && !ambiguity.empty()) {
    lines.fail_at(order.disorder_line, fmt::format("the rows are not in time order here, and {}", ambiguity));
  }
  table.repeated_time_line = order.repeat_line;
  table.sorted = order.trend != Trend::rising;
  if (!table.sorted) return;
  if (set.places.empty()) set.add_places(set.inputs.count());
  for (const RowRange& sequence : set.sequences) sort_sequence(table, sequence, lines);
}

}  // namespace

void group_rows(ScannedTable& table, const TimeParser& times, std::optional<DateOrder> remembered,
                const TextLines& lines) {
  SequenceSet& set = table.set;
  group_by_id(set, std::exchange(table.row_ids, {}));
  table.interleaved = !set.places.empty();
  if (!table.times.empty()) sort_by_time(table, times, remembered, lines);
  table.times = {};
  gather(set.inputs, set.places);
  gather(set.targets, set.places);
}

}  // namespace lockstep
