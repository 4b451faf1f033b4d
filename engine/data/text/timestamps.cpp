#include "engine/data/text/timestamps.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <utility>

#include "engine/data/text/words.hpp"

namespace lockstep {
namespace {

constexpr int kHour = 3600;
constexpr int kDay = 24 * kHour;
constexpr std::array<std::string_view, 12> kMonths{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 14> kFillers{"monday",   "tuesday", "wednesday", "thursday", "friday",
                                                    "saturday", "sunday",  "st",        "nd",       "rd",
                                                    "th",       "at",      "utc",       "gmt"};

// Hours east of UTC. Where a name has two meanings, either gives the rows of one place the same order.
constexpr std::array<std::pair<std::string_view, int>, 22> kZones{
    {{"wet", 0},  {"west", 1}, {"bst", 1},  {"cet", 1},  {"cest", 2},  {"eet", 2},   {"eest", 3}, {"msk", 3},
     {"ist", 1},  {"sgt", 8},  {"jst", 9},  {"kst", 9},  {"aest", 10}, {"aedt", 11}, {"est", -5}, {"edt", -4},
     {"cst", -6}, {"cdt", -5}, {"mst", -7}, {"mdt", -6}, {"pst", -8},  {"pdt", -7}}};

struct Field {
  int value = 0;
  int digits = 0;
};

// What the text holds, before it is known which number is which.
struct Parts {
  std::array<Field, 3> fields;
  int count = 0;
  int named_month = 0;
  char period = '\0';  // 'q' for a quarter, or 'w' for a week
  int period_number = 0;
  bool month_leads = false;
  bool dotted = false;
  bool zoned = false;
  std::optional<double> clock;
  int zone = 0;
  double days = 0;  // of a duration, as in "2 days 10:15:00"
};

bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

bool is_day_of_year(const Parts& parts) {
  return parts.count == 2 && parts.named_month == 0 && parts.fields[1].digits == 3 && !parts.dotted;
}

class TimestampScanner {
 public:
  TimestampScanner(std::string_view text, TimeForms forms) : text_(text), all_forms_(forms == TimeForms::all) {}

  std::optional<Parts> scan() {
    while (at_ < text_.size()) {
      const char c = peek();
      if (!(is_digit(c) ? number() : is_letter(c) ? word() : punctuation())) return std::nullopt;
    }
    return parts_;
  }

 private:
  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  bool skip(char c) { return peek() == c && ++at_ > 0; }

  Field field() {
    Field read;
    for (; is_digit(peek()) && read.digits < 9; ++at_, ++read.digits) read.value = 10 * read.value + (peek() - '0');
    return read;
  }

  double fraction() {
    double sum = 0;
    if (!skip('.') && !skip(',')) return sum;
    for (double unit = 0.1; is_digit(peek()); unit /= 10, ++at_) sum += unit * (peek() - '0');
    return sum;
  }

  bool number() {
    const Field first = field();
    if (skip(':')) {
      const Field minutes = field();
      const Field seconds = skip(':') ? field() : Field{0, 2};
      return minutes.digits > 0 && seconds.digits > 0 && set_clock(first.value, minutes.value, seconds.value);
    }
    if (first.digits == 8 && parts_.count == 0) {
      parts_.fields = {{{first.value / 10000, 4}, {first.value / 100 % 100, 2}, {first.value % 100, 2}}};
      parts_.count = 3;
      return true;
    }
    if (parts_.count == 3 || (all_forms_ && has_whole_date())) {
      if (first.digits == 6) return set_clock(first.value / 10000, first.value / 100 % 100, first.value % 100);
      return all_forms_ && clock_without_colons(first);
    }
    if (parts_.count == 0) parts_.dotted = peek() == '.';
    parts_.fields[parts_.count++] = first;
    return first.digits <= 4;
  }

  bool has_whole_date() const {
    return parts_.count == 2 && (parts_.named_month != 0 || parts_.period != '\0' || is_day_of_year(parts_));
  }

  // 1830, 18, 18 30 0, 18.30.00, 18-30-00 or 18h30.
  bool clock_without_colons(Field first) {
    if (first.digits > 2) return first.digits <= 4 && set_clock(first.value / 100, first.value % 100, 0);
    std::array<int, 2> rest{};
    for (int& value : rest) {
      const char between = peek();
      if (at_ + 1 >= text_.size() || !is_digit(text_[at_ + 1])) break;
      if (std::string_view(" .-_h").find(between) == std::string_view::npos) break;
      ++at_;
      const Field next = field();
      if (next.digits > 2 || (next.digits == 1 && between != ' ')) return false;  // 18.5 is not five past six
      value = next.value;
    }
    skip('h');
    return peek() != ',' && set_clock(first.value, rest[0], rest[1]);
  }

  // The number follows the word, but for 1Q2024.
  bool period(char kind) {
    const bool number_leads = kind == 'q' && parts_.count == 1 && parts_.fields[0].digits == 1;
    if (!number_leads) skip(' ');
    const Field number = number_leads ? parts_.fields[--parts_.count] : field();
    parts_.period_number = number.value;
    return std::exchange(parts_.period, kind) == '\0' && number.digits > 0 && number.digits <= 2;
  }

  bool set_clock(int hours, int minutes, int seconds) {
    if (parts_.clock || minutes > 59 || seconds > 60) return false;
    parts_.clock = static_cast<double>(hours) * kHour + minutes * 60 + seconds + fraction();
    return true;
  }

  bool word() {
    const std::size_t start = at_;
    while (is_letter(peek())) ++at_;
    if (at_ - start == 1) {
      const auto letter = static_cast<char>(text_[start] | 0x20);
      parts_.zoned = parts_.zoned || letter == 'z';
      if (all_forms_ && (letter == 'q' || letter == 'w')) return period(letter);
      return letter == 't' || letter == 'z' || (all_forms_ && letter == 'm' && parts_.count == 1);
    }
    const std::string name = folded(text_.substr(start, at_ - start));
    if (all_forms_ && (name == "quarter" || name == "qtr")) return period('q');
    if (all_forms_ && (name == "week" || name == "wk" || name == "kw" || name == "cw")) return period('w');
    parts_.zoned = parts_.zoned || name == "utc" || name == "gmt";
    if (parts_.clock && (name == "am" || name == "pm")) {
      parts_.clock = std::fmod(*parts_.clock, kDay / 2) + (name == "pm" ? kDay / 2 : 0);
      return true;
    }
    for (const auto& [zone, hours] : kZones) {
      if (zone != name) continue;
      parts_.zone = hours * kHour;
      parts_.zoned = true;
      return parts_.clock.has_value();
    }
    if ((name == "day" || name == "days") && parts_.count == 1 && !parts_.clock) {
      parts_.days = parts_.fields[--parts_.count].value;
      return true;
    }
    const auto is_meant = [&](std::string_view full) {
      return name.size() >= 3 ? full.starts_with(name) : full == name;
    };
    const auto* month = std::ranges::find_if(kMonths, is_meant);
    if (month == kMonths.end()) return std::ranges::any_of(kFillers, is_meant);
    parts_.month_leads = parts_.count == 0;
    return std::exchange(parts_.named_month, static_cast<int>(month - kMonths.begin()) + 1) == 0;
  }

  bool punctuation() {
    const char c = text_[at_++];
    if (!parts_.clock || parts_.count == 0 || (c != '+' && c != '-')) {
      return c == '-' || c == ' ' || c == '/' || c == '.' || c == ',' || c == '_' || (all_forms_ && c == '\'');
    }
    const Field first = field();
    if (first.digits == 0 || first.digits > 4) return false;
    const int minutes = first.digits > 2 ? first.value / 100 * 60 + first.value % 100
                                         : first.value * 60 + (skip(':') ? field().value % 100 : 0);
    parts_.zone = (c == '-' ? -60 : 60) * minutes;
    parts_.zoned = true;
    return true;
  }

  std::string_view text_;
  bool all_forms_;
  std::size_t at_ = 0;
  Parts parts_;
};

double seconds_of(std::chrono::sys_days day) { return static_cast<double>(day.time_since_epoch().count()) * kDay; }

int full_year(Field year, Timestamp& timestamp) {
  timestamp.lacks_century = year.digits <= 2;
  return year.value + (year.digits > 2 ? 0 : year.value < 69 ? 2000 : 1900);  // as strptime does
}

// The forms that only TimeForms::all has.
std::optional<double> period_in(const Parts& parts, Timestamp& timestamp) {
  const Field first = parts.fields[0];
  const Field second = parts.fields[1];
  if (parts.period == '\0' && parts.named_month == 0 && parts.count == 2) {
    if (is_day_of_year(parts)) return midnight_of_day(full_year(first, timestamp), second.value);
    if (first.digits == 4) return midnight_of_date(first.value, second.value, 1);
    return second.digits == 4 ? midnight_of_date(second.value, first.value, 1) : std::nullopt;
  }
  if (parts.count == 0 || first.digits % 2 != 0) return std::nullopt;
  const int year = full_year(first, timestamp);
  if (parts.named_month != 0) {
    timestamp.short_year = true;  // Jan-24 could also be a day
    const bool is_month = parts.count == 1 && parts.month_leads && parts.period == '\0' && !parts.clock;
    return is_month ? midnight_of_date(year, parts.named_month, 1) : std::nullopt;
  }
  if (parts.period == 'w') return midnight_of_week(year, parts.period_number, parts.count > 1 ? second.value : 1);
  return parts.period == 'q' && parts.count == 1 ? midnight_of_date(year, 3 * parts.period_number - 2, 1)
                                                 : std::nullopt;
}

std::optional<double> date_in(const Parts& parts, std::optional<DateOrder> order, Timestamp& timestamp) {
  const auto& [first, second, third] = parts.fields;
  const auto midnight_of = [&timestamp](Field year, int month, int day) {
    return midnight_of_date(full_year(year, timestamp), month, day);
  };
  if (parts.named_month != 0) {
    if (parts.count == 1 && first.digits == 4) return midnight_of(first, parts.named_month, 1);
    if (parts.count != 2) return std::nullopt;
    return first.digits == 4 ? midnight_of(first, parts.named_month, second.value)
                             : midnight_of(second, parts.named_month, first.value);
  }
  if (parts.count == 2 && first.digits == 4 && !parts.dotted) return midnight_of(first, second.value, 1);
  if (parts.count != 3) return std::nullopt;
  if (first.digits == 4 || order == DateOrder::year_first) return midnight_of(first, second.value, third.value);

  const bool day_first = order ? order == DateOrder::day_first : parts.dotted ? second.value <= 12 : first.value > 12;
  timestamp.read_as = day_first ? DateOrder::day_first : DateOrder::month_first;
  timestamp.either_order = !order && !parts.dotted && first.value <= 12 && second.value <= 12;
  timestamp.short_year = third.digits <= 2;
  // A zone may move a time to another day, which swap_day_and_month could not undo.
  if (timestamp.either_order && parts.zone != 0) return std::nullopt;
  return day_first ? midnight_of(third, second.value, first.value) : midnight_of(third, first.value, second.value);
}

}  // namespace

std::optional<Timestamp> parse_timestamp(std::string_view text, std::optional<DateOrder> order, TimeForms forms) {
  const std::optional<Parts> parts = TimestampScanner(text, forms).scan();
  if (!parts) return std::nullopt;
  Timestamp timestamp{.seconds = parts->days * kDay + parts->clock.value_or(0),
                      .has_date = parts->count > 0 || parts->named_month != 0 || parts->period != '\0',
                      .zoned = parts->zoned};
  if (!timestamp.has_date) return parts->clock ? std::optional(timestamp) : std::nullopt;
  const bool all = forms == TimeForms::all;
  std::optional<double> midnight;
  if (parts->period == '\0' && !(all && is_day_of_year(*parts))) midnight = date_in(*parts, order, timestamp);
  if (!midnight && all) midnight = period_in(*parts, timestamp);
  if (!midnight || timestamp.seconds > kDay) return std::nullopt;
  timestamp.seconds += *midnight - parts->zone;
  return timestamp;
}

std::optional<double> midnight_of_date(int year, int month, int day) {
  if (month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  return date.ok() ? std::optional(seconds_of(date)) : std::nullopt;
}

std::optional<double> midnight_of_week(int year, int week, int day) {
  if (week < 0 || week > 53 || day < 1 || day > 7) return std::nullopt;
  const std::chrono::sys_days in_first_week = std::chrono::year(year) / 1 / 4;
  const std::chrono::sys_days monday = in_first_week - (std::chrono::weekday(in_first_week) - std::chrono::Monday);
  return seconds_of(monday + std::chrono::days(7 * (week - 1) + day - 1));
}

std::optional<double> midnight_of_day(int year, int day_of_year) {
  if (day_of_year < 1 || day_of_year > (std::chrono::year(year).is_leap() ? 366 : 365)) return std::nullopt;
  return seconds_of(std::chrono::sys_days(std::chrono::year(year) / 1 / 1) + std::chrono::days(day_of_year - 1));
}

double swap_day_and_month(double seconds) {
  const double days = std::floor(seconds / kDay);
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(static_cast<int>(days)))};
  const std::optional<double> swapped =
      midnight_of_date(static_cast<int>(date.year()), static_cast<int>(static_cast<unsigned>(date.day())),
                       static_cast<int>(static_cast<unsigned>(date.month())));
  return swapped ? seconds - days * kDay + *swapped : seconds;
}

}  // namespace lockstep
