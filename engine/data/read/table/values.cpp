#include "engine/data/read/table/values.hpp"

#include <fmt/format.h>

namespace lockstep {
namespace {

enum class Shows { nothing, point, comma, either };

Shows mark_shown_by(std::string_view cell) {
  const std::optional<double> with_point = parse_written_number(cell, '.');
  const std::optional<double> with_comma = parse_written_number(cell, ',');
  if (with_point == with_comma) return Shows::nothing;
  return !with_comma ? Shows::point : !with_point ? Shows::comma : Shows::either;
}

}  // namespace

NumberCells::NumberCells(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
                         const TextLines& lines)
    : lines_(lines),
      separator_(layout.dialect.separator),
      mark_(options.table.decimal.value_or('\0')),
      remembered_(options.like ? options.like->decimal : std::nullopt) {
  if (mark_ != '\0') return;
  Index points = 0;
  Index commas = 0;
  for (const HeadRow& row : layout.sample) {
    for (const auto* some : {&columns.inputs, &columns.targets, &columns.time}) {
      for (const Column& column : *some) {
        const Shows shown = mark_shown_by(row.cells[column.position].text);
        points += shown == Shows::point ? 1 : 0;
        commas += shown == Shows::comma ? 1 : 0;
      }
    }
  }
  if (points + commas > 0) mark_ = commas > points ? ',' : '.';
}

std::optional<double> NumberCells::read(std::string_view cell, const Column& column) {
  if (mark_ == '\0') {
    const Shows shown = mark_shown_by(cell);
    if (shown == Shows::point || shown == Shows::comma) mark_ = shown == Shows::point ? '.' : ',';
    if (shown == Shows::either) settle_doubt(cell, column);
  }
  if (const std::optional<double> number = parse_written_number(cell, mark_ == ',' ? ',' : '.')) return number;
  if (parse_written_number(cell, mark_ == ',' ? '.' : ',')) {
    lines_.fail(fmt::format(
        "column {} holds {}, but the file is read with decimal {}s; write its numbers in one way, "
        "or pass --decimal {}",
        excerpt(column.name), excerpt(cell), mark_ == ',' ? "comma" : "point", mark_ == ',' ? "point" : "comma"));
  }
  const std::optional<bool> truth = parse_truth(cell);
  return truth ? std::optional(*truth ? 1.0 : 0.0) : std::nullopt;
}

// Semicolons go with decimal commas, and every other separator with points. Any other pair could mean thousands.
void NumberCells::settle_doubt(std::string_view cell, const Column& column) {
  const char seen = cell.find(',') != std::string_view::npos ? ',' : '.';
  mark_ = (seen == ',') == (separator_ == ';') ? seen : remembered_.value_or('\0');
  if (mark_ != '\0') return;
  lines_.fail(
      fmt::format("column {} holds {}, in which the {} could mark decimals or thousands; pass "
                  "--decimal point or --decimal comma",
                  excerpt(column.name), excerpt(cell), seen == ',' ? "comma" : "point"));
}

TimeCells::TimeCells(const ReadOptions& options, const TextLines& lines)
    : lines_(lines), order_(options.table.dates), order_given_(order_.has_value()) {}

double TimeCells::read(std::string_view cell, const std::string& column, char mark, std::span<double> earlier) {
  const auto fail = [&](const char* problem) {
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
  const std::optional<Timestamp> moment = parse_timestamp(cell, order_);
  if (!moment && (parse_timestamp(cell, DateOrder::day_first) || parse_timestamp(cell, DateOrder::month_first))) {
    fail(
        "which leaves open whether the day or the month comes first, or contradicts the dates above; pass --dates "
        "dmy, mdy or ymd");
  }
  if (!moment && kind_of(cell) != CellKind::number) {
    fail(
        "which is not a number, a date or a time of day; write it as 2024-01-31 10:15:00, or keep the file's order: "
        "give the column to --drop, not --time");
  }
  const Kind kind = !moment ? Kind::number : moment->has_date ? Kind::date : Kind::clock;
  if (kind_ != Kind::unknown && kind != kind_)
    fail("but the rows above have another kind of time; write them in one way");
  kind_ = kind;

  short_years_ = short_years_ || moment->short_year;
  plain_dates_ = plain_dates_ || !moment->read_as;
  either_order_ = either_order_ || moment->either_order;
  if (either_order() && plain_dates_) fail("but the dates are not all written in one way; pass --dates dmy or mdy");
  if (!order_ && moment->read_as && !moment->either_order) {
    order_ = moment->read_as;
    if (order_ == DateOrder::day_first && either_order_) {
      for (double& time : earlier) time = swap_day_and_month(time);
    }
  }
  return moment->seconds;
}

const char* TimeCells::doubt() const {
  if (either_order()) return "the day or the month could come first; pass --dates dmy or --dates mdy";
  if (short_years_ && !order_given_)
    return "the year has two digits and could come first; pass --dates dmy, mdy or ymd";
  if (kind_ != Kind::clock) return nullptr;
  return "a time of day may have passed midnight; add the date, as in --time DATE,TIME, or keep the file's order: give "
         "the column to --drop, not --time";
}

}  // namespace lockstep
