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
  bool dotted = false;
  std::optional<double> clock;
  int zone = 0;
  double days = 0;  // of a duration, as in "2 days 10:15:00"
};

bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

class TimestampScanner {
 public:
  explicit TimestampScanner(std::string_view text) : text_(text) {}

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
    if (parts_.count == 3) {
      const int hours = first.value / 10000;
      return first.digits == 6 && set_clock(hours, first.value / 100 % 100, first.value % 100);
    }
    if (parts_.count == 0) parts_.dotted = peek() == '.';
    parts_.fields[parts_.count++] = first;
    return first.digits <= 4;
  }

  bool set_clock(double hours, int minutes, int seconds) {
    if (parts_.clock || minutes > 59 || seconds > 60) return false;
    parts_.clock = hours * kHour + minutes * 60 + seconds + fraction();
    return true;
  }

  bool word() {
    const std::size_t start = at_;
    while (is_letter(peek())) ++at_;
    if (at_ - start == 1) return (text_[start] | 0x20) == 't' || (text_[start] | 0x20) == 'z';
    const std::string name = folded(text_.substr(start, at_ - start));
    if (parts_.clock && (name == "am" || name == "pm")) {
      parts_.clock = std::fmod(*parts_.clock, kDay / 2) + (name == "pm" ? kDay / 2 : 0);
      return true;
    }
    for (const auto& [zone, hours] : kZones) {
      if (zone != name) continue;
      parts_.zone = hours * kHour;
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
    return std::exchange(parts_.named_month, static_cast<int>(month - kMonths.begin()) + 1) == 0;
  }

  bool punctuation() {
    const char c = text_[at_++];
    if (!parts_.clock || parts_.count == 0 || (c != '+' && c != '-')) {
      return c == '-' || c == ' ' || c == '/' || c == '.' || c == ',' || c == '_';
    }
    const Field first = field();
    if (first.digits == 0 || first.digits > 4) return false;
    const int minutes = first.digits > 2 ? first.value / 100 * 60 + first.value % 100
                                         : first.value * 60 + (skip(':') ? field().value % 100 : 0);
    parts_.zone = (c == '-' ? -60 : 60) * minutes;
    return true;
  }

  std::string_view text_;
  std::size_t at_ = 0;
  Parts parts_;
};

std::optional<double> midnight_of(Field year, int month, int day) {
  if (year.digits <= 2) year.value += year.value < 69 ? 2000 : 1900;  // as strptime does
  if (month > 12 || day > 31) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year.value) / month / day;
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * kDay;
}

std::optional<double> date_in(const Parts& parts, std::optional<DateOrder> order, Timestamp& timestamp) {
  const auto& [first, second, third] = parts.fields;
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

std::optional<Timestamp> parse_timestamp(std::string_view text, std::optional<DateOrder> order) {
  const std::optional<Parts> parts = TimestampScanner(text).scan();
  if (!parts) return std::nullopt;
  Timestamp timestamp{.seconds = parts->days * kDay + parts->clock.value_or(0),
                      .has_date = parts->count > 0 || parts->named_month != 0};
  if (!timestamp.has_date) return parts->clock ? std::optional(timestamp) : std::nullopt;
  const std::optional<double> midnight = date_in(*parts, order, timestamp);
  if (!midnight || timestamp.seconds > kDay) return std::nullopt;
  timestamp.seconds += *midnight - parts->zone;
  return timestamp;
}

double swap_day_and_month(double seconds) {
  const double days = std::floor(seconds / kDay);
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(static_cast<int>(days)))};
  const std::optional<double> swapped =
      midnight_of({static_cast<int>(date.year()), 4}, static_cast<int>(static_cast<unsigned>(date.day())),
                  static_cast<int>(static_cast<unsigned>(date.month())));
  return swapped ? seconds - days * kDay + *swapped : seconds;
}

}  // namespace lockstep
