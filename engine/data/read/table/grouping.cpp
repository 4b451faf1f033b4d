#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/data/read/table/stages.hpp"
#include "engine/data/text/date_columns.hpp"

namespace lockstep {
namespace {

enum class Trend { rising, falling, mixed };  // best first

// A counting sort of the rows' numbers. Ids are numbered as they first come, so if they never fall no row need move.
void group_by_id(SequenceSet& set, const GrowingArray<std::uint32_t>& row_ids) {
  set.sequences.resize(std::max<Index>(set.ids.size(), 1));
  if (row_ids.empty()) set.sequences[0].length = set.lines.size();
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
  // Each is the first such place.
  std::optional<Index> disorder;
  std::optional<Index> repeat;
  std::optional<Index> put_back;
};

class TimeSorter {
 public:
  TimeSorter(ScannedTable& table, TimeParser& parser, const ReadOptions& options)
      : table_(table),
        set_(table.set),
        times_(table.times),
        parser_(parser),
        options_(options),
        has_local_dates_(parser.kind() == TimeKind::date && !parser.zoned()) {}

  // For dates in which the day or the month could come first. Returns whether the training table had shown which.
  bool choose_date_order() {
    const std::optional<DateOrder> remembered = parser_.remembered_order();
    const bool remembers = remembered == DateOrder::day_first || remembered == DateOrder::month_first;
    const Trend month_trend = order_of(set_.sequences).trend;
    const double month_spread = spread_of_steps();
    swap_days_and_months();
    const Trend day_trend = order_of(set_.sequences).trend;
    const double day_spread = spread_of_steps();

    // The reading in which the rows are in order is the right one. The first days of months are in order either way,
    // but read as twelve days of January they are far from evenly spaced.
    std::optional<DateOrder> order;
    if (day_trend != month_trend) {
      order = day_trend < month_trend ? DateOrder::day_first : DateOrder::month_first;
    } else if (remembers) {
      order = remembered;
    } else if (options_.has_first_rules()) {
      return false;
    } else if (day_trend != Trend::mixed &&
               std::max(day_spread, month_spread) > 4 * std::min(day_spread, month_spread)) {
      order = day_spread < month_spread ? DateOrder::day_first : DateOrder::month_first;
    }
    if (order != DateOrder::day_first) swap_days_and_months();
    if (order && !options_.has_first_rules() && std::min(day_trend, month_trend) != Trend::mixed)
      parser_.settle_order(*order);
    if (!order && options_.forecasts) {
      table_.notes.push_back(
          fmt::format("{}: its dates are read with the month first; if the day is first, pass {} dmy.",
                      set_.path.filename().string(), setting::kDates));
    }
    return remembers;
  }

  void sort(bool trusts_dates) {
    const TimeOrder order = order_of(set_.sequences);
    if (const std::string ambiguity = parser_.ambiguity(); order.disorder && !ambiguity.empty() && !trusts_dates)
      fail(*order.disorder, fmt::format("the rows are not in time order here, and {}", ambiguity));
    put_back_ = order.put_back;
    table_.sorted = order.trend != Trend::rising;
    if (table_.sorted) {
      if (set_.places.empty()) set_.add_places(set_.lines.size());
      for (const RowRange& sequence : set_.sequences) sort_sequence(sequence);
    }
    if (put_back_) {
      table_.note(*put_back_, "an hour comes twice, as when clocks are put back. Its rows keep the file's order.");
    } else if (order.repeat) {
      table_.note(*order.repeat, "a time comes twice in one sequence. Each such row is a step of its own.");
    }
  }

 private:
  static constexpr double kHour = 3600;

  Index place(Index row) const { return set_.places.empty() ? row : set_.places[row]; }
  void swap_days_and_months() { std::ranges::transform(times_, times_.begin(), swap_day_and_month); }
  [[noreturn]] void fail(Index at, const std::string& message) const {
    throw InputError(fmt::format("{}: {}", set_.file_and_line(at), message));
  }

  TimeOrder order_of(std::span<const RowRange> sequences) const {
    const bool allows_put_back = has_local_dates_ && !options_.has_first_rules();
    TimeOrder order;
    for (const RowRange& sequence : sequences) {
      bool rises = false;
      bool falls = false;
      std::optional<Index> put_back;
      for (Index row = sequence.first + 1; row <= sequence.last() && !(rises && falls); ++row) {
        const double before = times_[place(row - 1)];
        const double time = times_[place(row)];
        // A clock is put back once in a night.
        const bool is_first_of_night = !put_back || std::abs(time - times_[*put_back]) > 24 * kHour;
        if (time < before && allows_put_back && rises && is_first_of_night && is_put_back(before, time)) {
          put_back = place(row);
          continue;
        }
        rises = rises || time > before;
        falls = falls || time < before;
        if (time == before && !order.repeat) order.repeat = place(row);
        if (rises && falls && !order.disorder) order.disorder = place(row);
      }
      if (falls) order.trend = std::max(order.trend, rises ? Trend::mixed : Trend::falling);
      if (!falls && !order.put_back) order.put_back = put_back;
    }
    return order;
  }

  // The longest step between days over the shortest.
  double spread_of_steps() const {
    double shortest = INFINITY;
    double longest = 0;
    for (const RowRange& sequence : set_.sequences) {
      for (Index row = sequence.first + 1; row <= sequence.last(); ++row) {
        const double step = std::abs(times_[place(row)] - times_[place(row - 1)]);
        if (step > 0) shortest = std::min(shortest, step);
        longest = std::max(longest, step);
      }
    }
    return longest / shortest;
  }

  void sort_sequence(const RowRange& sequence) {
    const std::span<std::uint32_t> rows(&set_.places[sequence.first], sequence.length);
    const Trend trend = order_of({&sequence, 1}).trend;
    if (trend == Trend::falling) std::ranges::reverse(rows);
    if (trend != Trend::mixed) return;
    std::ranges::sort(rows, {}, [&](std::uint32_t at) { return std::pair(times_[at], at); });
    const auto time_of = [&](std::uint32_t at) { return times_[at]; };
    std::optional<double> last_change;
    for (auto same = rows.begin(); (same = std::ranges::adjacent_find(same, rows.end(), {}, time_of)) != rows.end();) {
      const double time = times_[*same];
      const auto end = std::ranges::lower_bound(same, rows.end(), time + kHour, {}, time_of);
      const bool is_hourly = (same != rows.begin() && time - times_[same[-1]] <= kHour) ||
                             (end != rows.end() && times_[*end] - times_[end[-1]] <= kHour);
      const bool is_once_a_year = !last_change || time - *last_change > 300 * 24 * kHour;
      if (!has_local_dates_ || !is_autumn_night(time) || !is_hourly || !is_once_a_year) fail_twice(same[0], same[1]);
      const bool newest_first = same != rows.begin() && end != rows.end() && *end < *same && *same < same[-1];
      if (!put_back_) put_back_ = same[1];
      order_repeated_hour({same, end}, newest_first);
      last_change = time;
      same = end;
    }
  }

  void order_repeated_hour(std::span<std::uint32_t> rows, bool newest_first) const {
    for (std::size_t row = 2; row < rows.size(); ++row) {
      if (times_[rows[row]] == times_[rows[row - 2]]) fail_twice(rows[row - 2], rows[row]);
    }
    const std::vector<std::uint32_t> by_time(rows.begin(), rows.end());
    std::ranges::sort(rows);
    if (newest_first) std::ranges::reverse(rows);
    // If the file's order is not that of two passes through the hour, it says nothing.
    Index falls = 0;
    for (std::size_t row = 1; row < rows.size(); ++row) falls += times_[rows[row]] < times_[rows[row - 1]] ? 1 : 0;
    if (falls > 1) std::ranges::copy(by_time, rows.begin());
  }

  // Most likely several sequences are being taken for one, and sorting would shuffle them together.
  [[noreturn]] void fail_twice(Index first, Index second) const {
    const bool in_one_file = &set_.file_of(first) == &set_.file_of(second);
    fail(second, fmt::format("the rows are not in time order, and this one has the time of {}; if they are of "
                             "different sequences, name the {} them apart with {}, or else {}",
                             in_one_file ? fmt::format("line {}", set_.lines[first]) : set_.file_and_line(first),
                             table_.has_id_column ? "columns that tell" : "column that tells", setting::kId,
                             file_order_remedy()));
  }

  ScannedTable& table_;
  SequenceSet& set_;
  GrowingArray<double>& times_;
  TimeParser& parser_;
  const ReadOptions& options_;
  bool has_local_dates_;
  std::optional<Index> put_back_;
};

}  // namespace

void group_rows(ScannedTable& table, TimeParser& times, const ReadOptions& options) {
  SequenceSet& set = table.set;
  group_by_id(set, std::exchange(table.row_ids, {}));
  table.interleaved = !set.places.empty();
  const bool needs_order = options.window != 1 || options.forecasts;  // the order of single rows means nothing
  if (!table.times.empty() && (needs_order || options.keep_moments)) {
    if (const auto note = times.finish(table.times))
      table.notes.push_back(fmt::format("{}: {}", set.path.filename().string(), *note));
    TimeSorter sorter(table, times, options);
    const bool trusts_dates = times.either_order() && sorter.choose_date_order();
    if (needs_order) sorter.sort(trusts_dates);
  }
  set.time_kind = times.kind();
  set.zoned = times.zoned();
  if (options.keep_moments) set.moments = std::move(table.times);
  table.times = {};
  gather(set.inputs, set.places);
  gather(set.targets, set.places);
}

}  // namespace lockstep
