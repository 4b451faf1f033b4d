#include "engine/data/read/table/values.hpp"

#include <fmt/format.h>

namespace lockstep {
namespace {

enum class DecimalMark { none, point, comma, either };

DecimalMark mark_shown_by(std::string_view cell) {
  const std::optional<double> with_point = parse_written_number(cell, '.');
  const std::optional<double> with_comma = parse_written_number(cell, ',');
  if (with_point == with_comma) return DecimalMark::none;
  return !with_comma ? DecimalMark::point : !with_point ? DecimalMark::comma : DecimalMark::either;
}

}  // namespace

NumberParser::NumberParser(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
                           const TextLines& lines)
    : lines_(lines),
      separator_(layout.dialect.separator),
      mark_(options.table.decimal.value_or('\0')),
      remembered_(options.training_columns ? options.training_columns->decimal : std::nullopt) {
  if (mark_ != '\0') return;
  Index points = 0;
  Index commas = 0;
  for (const HeadRow& row : layout.sample) {
    for (const auto* some : {&columns.inputs, &columns.targets, &columns.time}) {
      for (const Column& column : *some) {
        const DecimalMark shown = mark_shown_by(row.cells[column.position].text);
        points += shown == DecimalMark::point ? 1 : 0;
        commas += shown == DecimalMark::comma ? 1 : 0;
      }
    }
  }
  if (points + commas > 0) mark_ = commas > points ? ',' : '.';
}

std::optional<double> NumberParser::read(std::string_view cell, const Column& column) {
  if (mark_ == '\0') {
    const DecimalMark shown = mark_shown_by(cell);
    if (shown == DecimalMark::point || shown == DecimalMark::comma) mark_ = shown == DecimalMark::point ? '.' : ',';
    if (shown == DecimalMark::either) resolve_ambiguity(cell, column);
  }
  if (const std::optional<double> number = parse_written_number(cell, mark_ == ',' ? ',' : '.')) return number;
  if (parse_written_number(cell, mark_ == ',' ? '.' : ',')) {
    lines_.fail(
        fmt::format("column {} holds {}, but the file is read with decimal {}s; write its numbers in one way, "
                    "or pass {} {}",
                    excerpt(column.name), excerpt(cell), mark_ == ',' ? "comma" : "point", setting::kDecimal,
                    mark_ == ',' ? "point" : "comma"));
  }
  const std::optional<bool> boolean = parse_boolean(cell);
  return boolean ? std::optional(*boolean ? 1.0 : 0.0) : std::nullopt;
}

// Semicolons go with decimal commas, and every other separator with points. Any other pair could mean thousands.
void NumberParser::resolve_ambiguity(std::string_view cell, const Column& column) {
  const char seen = cell.find(',') != std::string_view::npos ? ',' : '.';
  mark_ = (seen == ',') == (separator_ == ';') ? seen : remembered_.value_or('\0');
  if (mark_ != '\0') return;
  lines_.fail(
      fmt::format("column {0} holds {1}, in which the {2} could mark decimals or thousands; pass "
                  "{3} point or {3} comma",
                  excerpt(column.name), excerpt(cell), seen == ',' ? "comma" : "point", setting::kDecimal));
}

TimeParser::TimeParser(const ReadOptions& options, const TextLines& lines)
    : lines_(lines), order_(options.table.dates), order_given_(order_.has_value()) {}

double TimeParser::read(std::string_view cell, const std::string& column, char mark, std::span<double> earlier) {
  const auto fail = [&](const std::string& problem) {
    lines_.fail(fmt::format("column {} holds {}, {}", excerpt(column), excerpt(cell), problem));
  };
  if (kind_ == Kind::unknown || kind_ == Kind::number) {
    for (const char each : {mark == ',' ? ',' : '.', mark == ',' ? '.' : ','}) {
      const std::optional<double> number = parse_written_number(cell, each);
      if (!number) continue;
      kind_ = Kind::number;
      return *number;
    }
  }
  const std::optional<Timestamp> timestamp = parse_timestamp(cell, order_);
  if (!timestamp && (parse_timestamp(cell, DateOrder::day_first) || parse_timestamp(cell, DateOrder::month_first))) {
    fail(
        fmt::format("which leaves open whether the day or the month comes first, or contradicts the dates above; pass "
                    "{} dmy, mdy or ymd",
                    setting::kDates));
  }
  if (!timestamp && kind_of(cell) != CellContent::number) {
    fail("which is not a number, a date or a time of day; write it as 2024-01-31 10:15:00, or " + file_order_remedy());
  }
  const Kind kind = !timestamp ? Kind::number : timestamp->has_date ? Kind::date : Kind::clock;
  if (kind_ != Kind::unknown && kind != kind_)
    fail("but the rows above have another kind of time; write them in one way");
  kind_ = kind;

  short_years_ = short_years_ || timestamp->short_year;
  plain_dates_ = plain_dates_ || !timestamp->read_as;
  either_order_ = either_order_ || timestamp->either_order;
  if (either_order() && plain_dates_)
    fail(fmt::format("but the dates are not all written in one way; pass {} dmy or mdy", setting::kDates));
  if (!order_ && timestamp->read_as && !timestamp->either_order) {
    order_ = timestamp->read_as;
    if (order_ == DateOrder::day_first && either_order_) {
      for (double& time : earlier) time = swap_day_and_month(time);
    }
  }
  return timestamp->seconds;
}

std::string TimeParser::ambiguity() const {
  if (either_order())
    return fmt::format("the day or the month could come first; pass {0} dmy or {0} mdy", setting::kDates);
  if (short_years_ && !order_given_)
    return fmt::format("the year has two digits and could come first; pass {} dmy, mdy or ymd", setting::kDates);
  if (kind_ != Kind::clock) return "";
  return fmt::format("a time of day may have passed midnight; add the date, as in {} DATE,TIME, or {}", setting::kTime,
                     file_order_remedy());
}

std::string file_order_remedy() {
  return fmt::format("keep the file's order: give the column to {}, not {}", setting::kDrop, setting::kTime);
}

}  // namespace lockstep
