// Times whose meaning depends on the rest of their column: is 01/02/2024 in January, and is 202401 a month?
#pragma once

#include "engine/data/read/data_file.hpp"

namespace lockstep {

// A time is a number, a date or a time of day, and the same kind in every row of every file.
class TimeParser {
 public:
  TimeParser(const std::vector<Column>& columns, const ReadOptions& options);

  // `parts` has a cell for each column. `earlier` are the times so far. They change if this date shows that the day
  // comes first.
  double read(const std::vector<std::string>& parts, char mark, std::span<double> earlier, const TextLines& lines);
  // Settles what only the whole column shows. Returns a note if that may change the order of the rows.
  std::optional<std::string> finish(std::span<double> times);
  bool takes_numbers() const { return kind_ == TimeKind::number && units_.size() == 1; }

  TimeKind kind() const { return kind_; }
  bool zoned() const { return zoned_; }
  // Every date so far could have its day or its month first, and was read with the month first.
  bool either_order() const { return either_order_ && !order_; }
  std::optional<DateOrder> remembered_order() const { return remembered_; }
  void settle_order(DateOrder order) { order_ = order; }
  // Why these times cannot be trusted to sort rows that are out of order; empty if they can.
  std::string ambiguity() const;
  // Writes down what a later table needs to be read alike.
  void record(TableColumns& columns) const;

 private:
  enum class Unit { year, quarter, month, week, day_of_year, day, hour, minute, second, unknown };

  static Unit unit_named(const std::string& name);
  const std::string& as_one_text(const std::vector<std::string>& parts);
  std::optional<Timestamp> duration_in(const std::vector<std::string>& parts, char mark) const;
  std::optional<Timestamp> timestamp_in(std::string_view text);

  std::string name_;
  // Each column's unit and number, largest first. If a name is no unit, all are unknown and keep their order.
  std::vector<std::pair<Unit, std::size_t>> units_;
  bool corrects_;
  std::optional<DateOrder> order_;
  bool order_given_;
  std::optional<DateOrder> remembered_;
  bool order_is_inherited_ = false;  // from the flag that the training table was read with
  std::optional<std::string> number_dates_;
  TimeKind kind_ = TimeKind::none;
  bool zoned_ = false;
  bool either_order_ = false;
  bool plain_dates_ = false;
  bool short_years_ = false;
  bool has_centuries_ = false;
  std::string text_;
};

// The end of a message about times that cannot be used.
std::string file_order_remedy();

}  // namespace lockstep
