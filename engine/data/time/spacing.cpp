#include "engine/data/time/spacing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "engine/data/time/civil.hpp"

namespace lockstep {
namespace {

constexpr double kSecondsAMonth = 365.2425 / 12 * kSecondsADay;
constexpr unsigned kWholeWeek = 0x7f;

struct Rise {
  double from = 0;
  double to = 0;

  double length() const { return to - from; }
};

bool is_working_day(unsigned working_days, double moment) {
  return (working_days >> CivilTime(moment).day_of_week() & 1U) != 0;
}

template <class Holds>
double share_of_rises(const std::vector<Rise>& rises, const Holds& holds) {
  return static_cast<double>(std::ranges::count_if(rises, holds)) / static_cast<double>(rises.size());
}

// Rows that are always 28 or 30 days apart drift through the month, and are not monthly.
std::optional<TimeSpacing> in_months(const std::vector<Rise>& rises, double median) {
  const double months = std::round(median / kSecondsAMonth);
  if (months < 1 || std::abs(median - months * kSecondsAMonth) > 3.5 * kSecondsADay) return std::nullopt;
  const double on_one_day = share_of_rises(rises, [](const Rise& rise) {
    const CivilTime from(rise.from);
    const CivilTime to(rise.to);
    return from.day_of_month() == to.day_of_month() || (from.ends_month() && to.ends_month());
  });
  const double equal = share_of_rises(rises, [&](const Rise& rise) { return rise.length() == median; });
  if (on_one_day < 0.9 && equal > 0.75) return std::nullopt;
  return TimeSpacing{TimeUnit::month, months};
}

// One or two days of the week never have a row. Unless they are the weekend, one week cannot tell that from a gap.
std::optional<TimeSpacing> in_working_days(const std::vector<Rise>& rises, double median) {
  constexpr unsigned kMondayToFriday = 0x3e;
  if (std::abs(median / kSecondsADay - 1) > 0.1) return std::nullopt;
  unsigned days = 0;
  Index long_rises = 0;
  for (const Rise& rise : rises) {
    days |= 1U << CivilTime(rise.from).day_of_week() | 1U << CivilTime(rise.to).day_of_week();
    long_rises += rise.length() > 1.5 * kSecondsADay ? 1 : 0;
  }
  if (long_rises > 0 && (days & ~kMondayToFriday) == 0) return TimeSpacing{TimeUnit::working_day, 1, kMondayToFriday};
  if (long_rises < 2 || days == kWholeWeek || std::popcount(days) < 5) return std::nullopt;
  return TimeSpacing{TimeUnit::working_day, 1, days};
}

// The difference of two times such as 0.3 and 0.2 is 0.1 but for its last digits.
double without_noise(double difference, double moment) {
  const double unit = std::pow(10, std::ceil(std::log10(std::max(std::abs(moment), difference) * 1e-15)));
  return unit < 1 && difference > 100 * unit ? std::round(difference / unit) / std::round(1 / unit) : difference;
}

}  // namespace

double TimeSpacing::length() const {
  return step * (unit == TimeUnit::month ? kSecondsAMonth : unit == TimeUnit::working_day ? kSecondsADay : 1);
}

double TimeSpacing::steps_between(double from, double to) const {
  if (unit != TimeUnit::working_day || to <= from) return (to - from) / length();
  const Index days = std::llround((to - from) / kSecondsADay);
  Index steps = days / 7 * std::popcount(working_days);
  for (Index day = 1; day <= days % 7; ++day)
    steps += is_working_day(working_days, from + static_cast<double>(day) * kSecondsADay) ? 1 : 0;
  return static_cast<double>(steps);
}

double TimeSpacing::after(double before, double last, int steps) const {
  if (unit == TimeUnit::working_day) {
    for (int left = steps; left > 0; left -= is_working_day(working_days, last) ? 1 : 0) last += kSecondsADay;
    return last;
  }
  if (unit != TimeUnit::month) return last + steps * step;
  const CivilTime from(last);
  const CivilTime earlier(before);
  unsigned day = from.day_of_month();
  if (from.ends_month()) day = earlier.ends_month() ? 31 : std::max(day, earlier.day_of_month());
  const auto month = from.date.year() / from.date.month() + std::chrono::months(std::llround(steps * step));
  return CivilTime::start_of(month / std::min(std::chrono::day(day), (month / std::chrono::last).day())) + from.seconds;
}

std::string TimeSpacing::text() const {
  if (unit == TimeUnit::working_day) return "1 working day";
  if (unit != TimeUnit::month) return duration_text(step, unit);
  const bool in_years = std::fmod(step, 12) == 0;
  const double count = in_years ? step / 12 : step;
  return fmt::format("{:g} {}{}", count, in_years ? "year" : "month", count == 1 ? "" : "s");
}

std::string duration_text(double length, TimeUnit unit) {
  if (unit == TimeUnit::number) return fmt::format("{:g}", length);
  constexpr std::array<std::pair<double, const char*>, 4> kUnits{
      {{kSecondsADay, "day"}, {3600, "hour"}, {60, "minute"}, {1, "second"}}};
  const auto* fitting = std::ranges::find_if(kUnits, [&](const auto& each) { return length >= each.first; });
  const auto& [seconds, name] = fitting != kUnits.end() ? *fitting : kUnits.back();
  return fmt::format("{:.4g} {}{}", length / seconds, name, length == seconds ? "" : "s");
}

std::optional<SpacingEstimate> estimate_spacing(const SequenceSet& set, std::span<const RowRange> sequences) {
  constexpr std::size_t kEnoughRises = 100'000;
  std::vector<Rise> rises;
  double repeats = 0;
  for (const RowRange& sequence : sequences) {
    for (Index row = sequence.first + 1; row <= sequence.last() && rises.size() < kEnoughRises; ++row) {
      const Rise rise{set.moment_of(row - 1), set.moment_of(row)};
      if (rise.length() > 0) rises.push_back(rise);
      if (rise.length() == 0) ++repeats;
    }
  }
  if (rises.empty()) return std::nullopt;
  const auto middle = rises.begin() + (std::ssize(rises) - 1) / 2;
  std::ranges::nth_element(rises, middle, {}, &Rise::length);
  const double median = without_noise(middle->length(), middle->to);

  std::optional<TimeSpacing> by_calendar;
  if (set.time_kind == TimeKind::date) by_calendar = in_months(rises, median);
  if (set.time_kind == TimeKind::date && !by_calendar) by_calendar = in_working_days(rises, median);
  const TimeSpacing spacing = by_calendar.value_or(
      TimeSpacing{set.time_kind == TimeKind::number ? TimeUnit::number : TimeUnit::second, median});
  const double one_step = share_of_rises(
      rises, [&](const Rise& rise) { return std::abs(spacing.steps_between(rise.from, rise.to) - 1) <= 0.12; });
  return SpacingEstimate{spacing, one_step >= 0.6, repeats / (repeats + static_cast<double>(rises.size()))};
}

}  // namespace lockstep
