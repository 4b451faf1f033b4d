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
                           std::optional<char> remembered, const TextLines& lines)
    : lines_(lines),
      separator_(layout.dialect.separator),
      mark_(options.table.decimal.value_or('\0')),
      mark_is_given_(options.table.decimal.has_value()),
      remembered_(remembered) {
  if (mark_ != '\0') return;
  Index points = 0;
  Index commas = 0;
  for (const HeadRow& row : layout.sample) {
    for (const auto* some : {&columns.inputs, &columns.targets, &columns.time}) {
      for (const Column& column : *some) {
        const std::string& cell = row.cells[column.position].text;
        const DecimalMark shown = mark_shown_by(cell);
        if (shown == DecimalMark::none || column.categorical) continue;
        // The points of 01.2024 and of 18.30 after a date are no decimal marks.
        if (some == &columns.time && !options.has_first_rules() &&
            (some->size() > 1 || parse_timestamp(cell, std::nullopt, TimeForms::all)))
          continue;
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
  const char other_mark = mark_ == ',' ? '.' : ',';
  if (const std::optional<double> number = parse_written_number(cell, mark_ == ',' ? ',' : '.')) {
    if (!mark_is_given_ && note_on_thousands_.empty() && cell.find(other_mark) != std::string_view::npos &&
        parse_written_number(cell, other_mark)) {
      note_on_thousands_ = fmt::format("{} in column {} is read as {}, since the file's decimal mark is the {}.",
                                       excerpt(cell), excerpt(column.name), *number, mark_ == ',' ? "comma" : "point");
    }
    return number;
  }
  if (parse_written_number(cell, other_mark)) {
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

}  // namespace lockstep
