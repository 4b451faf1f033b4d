// Cells whose meaning depends on the rest of the file: is 1,234 over a thousand, and is 01/02/2024 in January?
#pragma once

#include "engine/data/read/table/layout.hpp"

namespace lockstep {

// A table has one decimal mark. The first number that can be read in only one way shows which it is.
class NumberParser {
 public:
  NumberParser(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
               const TextLines& lines);

  // '\0' while no number has had one.
  char mark() const { return mark_; }
  // Returns nothing if the cell is not a number.
  std::optional<double> read(std::string_view cell, const Column& column);

 private:
  void resolve_ambiguity(std::string_view cell, const Column& column);

  const TextLines& lines_;
  char separator_;
  char mark_;
  std::optional<char> remembered_;
};

// A time is a number, a date or a time of day, and the same kind in every row.
class TimeParser {
 public:
  TimeParser(const ReadOptions& options, const TextLines& lines);

  // `earlier` are the times so far. They change if this date shows that the day comes first.
  double read(std::string_view cell, const std::string& column, char mark, std::span<double> earlier);
  bool takes_numbers() const { return kind_ == Kind::number; }

  std::optional<DateOrder> order() const { return order_; }
  // Every date so far could have its day or its month first, and was read with the month first.
  bool either_order() const { return either_order_ && !order_; }
  // Why these times cannot be trusted to sort rows that are out of order; empty if they can.
  std::string ambiguity() const;

 private:
  enum class Kind { unknown, number, date, clock };

  const TextLines& lines_;
  std::optional<DateOrder> order_;
  bool order_given_;
  Kind kind_ = Kind::unknown;
  bool either_order_ = false;
  bool plain_dates_ = false;
  bool short_years_ = false;
};

// The end of a message about times that cannot be used.
std::string file_order_remedy();

}  // namespace lockstep
