#include "engine/data/read/table/times.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "engine/data/read/table/head.hpp"
#include "engine/data/text/date_columns.hpp"

namespace lockstep {
namespace {

// A column of whole numbers that went through floats has 2024.0 for 2024.
std::string_view without_zero_fraction(std::string_view part) {
  const std::size_t end = part.find_first_not_of("0123456789");
  const bool is_whole = end != std::string_view::npos && (part.substr(end) == ".0" || part.substr(end) == ",0");
  return is_whole ? part.substr(0, end) : part;
}

std::optional<double> number_with_either_mark(std::string_view cell, char mark) {
  const std::optional<double> number = parse_written_number(cell, mark == ',' ? ',' : '.');
  return number ? number : parse_written_number(cell, mark == ',' ? '.' : ',');
}

}  // namespace

TimeParser::TimeParser(const std::vector<Column>& columns, const ReadOptions& options)
    : name_(fmt::to_string(fmt::join(names_of(columns), ","))),
      corrects_(!options.has_first_rules()),
      order_(options.table.dates),
      order_given_(order_.has_value()) {
  if (const std::optional<TableColumns>& training = options.training_columns) {
    remembered_ = training->dates;
    number_dates_ = training->number_dates;
    order_is_inherited_ = !order_ && training->dates_given;
    if (order_is_inherited_) order_ = remembered_;
  }
  for (const Column& column : columns) units_.emplace_back(unit_named(column.name), units_.size());
  const auto has = [&](Unit unit) {
    return std::ranges::count(units_, unit, &decltype(units_)::value_type::first) > 0;
  };
  const bool by_names = corrects_ && units_.size() > 1 && !has(Unit::unknown) && (has(Unit::year) || !has(Unit::month));
  const bool counts_days_of_year = has(Unit::year) && !has(Unit::month) && !has(Unit::week);
  for (auto& [unit, column] : units_) {
    if (unit == Unit::day && counts_days_of_year) unit = Unit::day_of_year;
    if (!by_names) unit = Unit::unknown;
  }
  std::ranges::sort(units_);
}

TimeParser::Unit TimeParser::unit_named(const std::string& name) {
  constexpr std::array<std::string_view, 9> kNames{
      " year years yr yy yyyy y jahr ",      " quarter qtr q quartal ",
      " month months mnth mon mo monat ",    " week weeks wk weekofyear woche kw ",
      " doy dayofyear yday jday julianday ", " day days dy dd d dayofmonth tag ",
      " hour hours hr hh h stunde ",         " minute minutes min ",
      " second seconds sec ss sekunde "};
  std::string word = folded(name);
  std::erase_if(word, [](char c) { return c == ' ' || c == '_' || c == '#'; });
  word = fmt::format(" {} ", word);
  const auto* names =
      std::ranges::find_if(kNames, [&](auto some) { return some.find(word) != std::string_view::npos; });
  return static_cast<Unit>(names - kNames.begin());
}

const std::string& TimeParser::as_one_text(const std::vector<std::string>& parts) {
  if (parts.size() == 1) return parts.front();
  text_.clear();
  for (const auto& [unit, column] : units_) {
    const std::string_view part = without_zero_fraction(parts[column]);
    if (!text_.empty()) text_ += ' ';
    if (!part.empty() && is_digit(part.front())) {
      text_ += unit == Unit::quarter ? "Q" : unit == Unit::week ? "W" : "";
      if (unit == Unit::day_of_year && part.size() < 3) text_.append(3 - part.size(), '0');
    }
    text_ += part;
  }
  return text_;
}

// Parts such as day,hour, which have no year.
std::optional<Timestamp> TimeParser::duration_in(const std::vector<std::string>& parts, char mark) const {
  constexpr double kDay = 86400;
  constexpr std::array<double, 9> kSeconds{0, 0, 0, 7 * kDay, kDay, kDay, 3600, 60, 1};
  Timestamp duration;
  for (const auto& [unit, column] : units_) {
    const std::optional<double> count = number_with_either_mark(parts[column], mark);
    if (!count || unit < Unit::week || unit == Unit::unknown || std::abs(*count) > 1e15) return std::nullopt;
    duration.seconds += *count * kSeconds[static_cast<int>(unit)];
  }
  return duration;
}

std::optional<Timestamp> TimeParser::timestamp_in(std::string_view text) {
  if (units_.front().first == Unit::year) return parse_timestamp(text, DateOrder::year_first, TimeForms::all);
  const std::optional<Timestamp> timestamp = parse_timestamp(text, order_, TimeForms::all);
  // This table may be written in another way than the training table was.
  const bool may_differ = order_is_inherited_ && kind_ == TimeKind::none;
  if (timestamp || !may_differ) return timestamp;
  order_is_inherited_ = false;
  order_.reset();
  return parse_timestamp(text, order_, TimeForms::all);
}

double TimeParser::read(const std::vector<std::string>& parts, char mark, std::span<double> earlier,
                        const TextLines& lines) {
  const std::string& cell = as_one_text(parts);
  const auto fail = [&](const std::string& problem) {
    lines.fail(
        fmt::format("column {} holds {}, {}", excerpt(name_), excerpt(fmt::to_string(fmt::join(parts, " "))), problem));
  };
  if ((kind_ == TimeKind::none || kind_ == TimeKind::number) && units_.front().first == Unit::unknown) {
    if (const std::optional<double> number = number_with_either_mark(cell, mark)) {
      kind_ = TimeKind::number;
      return *number;
    }
  }
  std::optional<Timestamp> timestamp = parts.size() > 1 ? duration_in(parts, mark) : std::nullopt;
  if (!timestamp) timestamp = timestamp_in(cell);
  const auto reads_as = [&](DateOrder order) { return parse_timestamp(cell, order, TimeForms::all).has_value(); };
  if (!timestamp && (reads_as(DateOrder::day_first) || reads_as(DateOrder::month_first))) {
    fail(
        fmt::format("which leaves open whether the day or the month comes first, or contradicts the {}; pass "
                    "{} dmy, mdy or ymd",
                    order_is_inherited_ ? "dates of training" : "dates above", setting::kDates));
  }
  if (!timestamp && kind_of(cell) != CellContent::number) {
    fail("which is not a number, a date or a time of day; write it as 2024-01-31 10:15:00, or " + file_order_remedy());
  }
  const TimeKind kind = !timestamp ? TimeKind::number : timestamp->has_date ? TimeKind::date : TimeKind::clock;
  if (!timestamp || (kind_ != TimeKind::none && kind != kind_))
    fail("but the rows above have another kind of time; write them in one way");
  kind_ = kind;

  zoned_ = zoned_ || timestamp->zoned;
  has_centuries_ = has_centuries_ || !timestamp->lacks_century;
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

std::optional<std::string> TimeParser::finish(std::span<double> times) {
  if (!corrects_) return std::nullopt;
  if (kind_ == TimeKind::date && !has_centuries_) {
    const std::optional<std::pair<int, int>> years = choose_centuries(times);
    if (!years) return std::nullopt;
    return fmt::format("the two-digit years of {} are read as {} to {}; write four digits if they are others.",
                       excerpt(name_), years->first, years->second);
  }
  if (kind_ != TimeKind::number) return std::nullopt;
  const std::optional<NumberDates> dates = read_numbers_as_dates(times, order_, number_dates_);
  number_dates_ = dates ? dates->form : "";
  if (!dates) return std::nullopt;
  kind_ = TimeKind::date;
  either_order_ = dates->either_order;
  if (!dates->changes_order) return std::nullopt;
  return fmt::format("the numbers in {} are read as dates of the form {}.", excerpt(name_),
                     dates->either_order ? "DDMMYYYY or MMDDYYYY" : dates->form);
}

std::string TimeParser::ambiguity() const {
  if (either_order())
    return fmt::format("the day or the month could come first; pass {0} dmy or {0} mdy", setting::kDates);
  if (short_years_ && !order_given_ && !order_is_inherited_ && (!order_ || order_ != remembered_))
    return fmt::format("the year has two digits and could come first; pass {} dmy, mdy or ymd", setting::kDates);
  if (kind_ != TimeKind::clock || units_.front().first < Unit::hour) return "";
  return fmt::format("a time of day may have passed midnight; add the date, as in {} DATE,TIME, or {}", setting::kTime,
                     file_order_remedy());
}

void TimeParser::record(TableColumns& columns) const {
  columns.dates = order_;
  columns.dates_given = order_given_ || order_is_inherited_;
  columns.number_dates = number_dates_;
}

std::string file_order_remedy() {
  return fmt::format("keep the file's order: give the column to {}, not {}", setting::kDrop, setting::kTime);
}

}  // namespace lockstep
