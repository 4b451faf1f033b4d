#include "engine/data/text/date_columns.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace lockstep {
namespace {

constexpr double kHour = 3600;
constexpr double kDay = 24 * kHour;

// A number's digits, each field with its letter: Y, M, D, h, m, s, or J, W and Q for a day, week or quarter of the
// year.
struct NumberForm {
  std::string_view digits;
  // Without these, a counter could pass for dates.
  bool needs_two_years = false;
  bool needs_two_months = false;
};

constexpr std::array<NumberForm, 12> kNumberForms{{{"YYYYMMDD"},
                                                   {"YYYYMM"},
                                                   {"YYYYMMDDhh"},
                                                   {"YYYYMMDDhhmm"},
                                                   {"YYYYMMDDhhmmss"},
                                                   {"YYYY.MM", false, true},
                                                   {"YYYYJJJ", true},
                                                   {"YYYYWW", true},
                                                   {"YYYYQ", true},
                                                   {"MM.YYYY", false, true},
                                                   {"MMDDYYYY", false, true},
                                                   {"DDMMYYYY", false, true}}};

struct NumberDate {
  int year = 0;
  int month = 0;
  double seconds = 0;
};

std::optional<NumberDate> date_in_number(double number, std::string_view form) {
  const std::size_t point = form.find('.');
  const double scaled = point == std::string_view::npos ? number : number * std::pow(10, form.size() - 1 - point);
  if (!(scaled > 0 && scaled < 1e15) || std::abs(scaled - std::round(scaled)) > 1e-6) return std::nullopt;
  constexpr std::string_view kLetters = "YMDhmsJWQ";
  std::array<int, kLetters.size()> fields{};
  auto rest = static_cast<std::int64_t>(std::round(scaled));
  int unit = 1;
  for (std::size_t at = form.size(); at-- > 0;) {
    if (form[at] == '.') continue;
    unit = at + 1 < form.size() && form[at + 1] == form[at] ? 10 * unit : 1;
    fields[kLetters.find(form[at])] += unit * static_cast<int>(rest % 10);
    rest /= 10;
  }
  const auto [year, month, day, hour, minute, second, day_of_year, week, quarter] = fields;
  // Ten digits that begin with 18 may be seconds since 1970.
  const int first_year = form.starts_with('Y') && !form.ends_with('h') ? 1800 : 1901;
  if (rest != 0 || year < first_year || year > 2100 || hour > 24 || minute > 59 || second > 60) return std::nullopt;
  const std::optional<double> midnight =
      form.ends_with('J')   ? midnight_of_day(year, day_of_year)
      : form.ends_with('W') ? midnight_of_week(year, week)
      : form.ends_with('Q') ? midnight_of_date(year, 3 * quarter - 2, 1)
                            : midnight_of_date(year, month, form.find('D') == std::string_view::npos ? 1 : day);
  if (!midnight) return std::nullopt;
  return NumberDate{year, month, *midnight + hour * kHour + minute * 60 + second};
}

bool have_form(std::span<const double> numbers, const NumberForm& form, bool is_known) {
  const std::optional<NumberDate> first = date_in_number(numbers.front(), form.digits);
  bool two_years = false;
  bool two_months = false;
  for (const double number : numbers) {
    const std::optional<NumberDate> date = date_in_number(number, form.digits);
    if (!date) return false;
    two_years = two_years || date->year != first->year;
    two_months = two_months || date->month != first->month;
  }
  const bool are_tenths = form.digits == "MM.YYYY" && first->year % 100 == 0 && !two_years;  // 1.2, 2.2, 3.2
  return is_known || ((two_years || !form.needs_two_years) && (two_months || !form.needs_two_months) && !are_tenths);
}

std::chrono::sys_days day_of(double time) {
  return std::chrono::sys_days(std::chrono::days(static_cast<int>(std::floor(time / kDay))));
}

int year_of(double time) { return static_cast<int>(std::chrono::year_month_day(day_of(time)).year()); }

}  // namespace

std::optional<NumberDates> read_numbers_as_dates(std::span<double> times, std::optional<DateOrder> order,
                                                 const std::optional<std::string>& known) {
  if (times.empty() || known == "") return std::nullopt;
  const auto fits = [&](const NumberForm& form) {
    if (form.digits == "MMDDYYYY" && order == DateOrder::day_first) return false;
    return have_form(times, form, form.digits == known);
  };
  const auto* form =
      std::ranges::find_if(kNumberForms, [&](const NumberForm& each) { return each.digits == known && fits(each); });
  if (form == kNumberForms.end()) form = std::ranges::find_if(kNumberForms, fits);
  if (form == kNumberForms.end()) return std::nullopt;
  const NumberDates dates{form->digits, !form->digits.starts_with('Y'),
                          form->digits == "MMDDYYYY" && !order && have_form(times, kNumberForms.back(), true)};
  for (double& time : times) time = date_in_number(time, form->digits)->seconds;
  return dates;
}

std::optional<std::pair<int, int>> choose_centuries(std::span<double> times) {
  constexpr int kPivot = 69;
  std::array<bool, 100> used{};
  for (const double time : times) used[year_of(time) % 100] = true;
  const auto unused_before = [&](int year) {
    int count = 0;
    while (count < 99 && !used[(year + 99 - count) % 100]) ++count;
    return count;
  };
  int start = kPivot;
  while (!used[start]) start = (start + 1) % 100;
  const int at_pivot = unused_before(start);
  for (int year = 0; year < 100; ++year) {
    if (used[year] && unused_before(year) > std::max(2 * at_pivot, unused_before(start))) start = year;
  }
  const int span = 99 - unused_before(start);
  const int first_year = start + (start > 40 || start + span >= kPivot ? 1900 : 2000);

  bool moved = false;
  for (double& time : times) {
    const std::chrono::year_month_day date(day_of(time));
    const int year = first_year + (year_of(time) + 100 - start) % 100;
    moved = moved || year != year_of(time);
    const std::chrono::sys_days day = std::chrono::year(year) / date.month() / date.day();
    time += static_cast<double>((day - day_of(time)).count()) * kDay;
  }
  return moved ? std::optional(std::pair(first_year, first_year + span)) : std::nullopt;
}

bool is_autumn_night(double time) {
  const double from_eleven = time + kHour;
  const auto month = static_cast<unsigned>(std::chrono::year_month_day(day_of(from_eleven)).month());
  const double hours = (from_eleven - std::floor(from_eleven / kDay) * kDay) / kHour;
  return hours <= 5 && ((month >= 9 && month <= 11) || (month >= 2 && month <= 4));
}

bool is_put_back(double before, double time) {
  return time < before && before - time < kHour && is_autumn_night(time) && is_autumn_night(before) &&
         std::chrono::weekday(day_of(time + kHour)) == std::chrono::Sunday;
}

}  // namespace lockstep
