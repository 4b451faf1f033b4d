#include "engine/data/time/iso.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/data/text/timestamps.hpp"
#include "engine/data/time/civil.hpp"
#include "engine/io/parse_number.hpp"

namespace lockstep {
namespace {

constexpr Index kMicroseconds = 1'000'000;

std::string clock_text(double seconds) {
  const Index micro = std::llround(seconds * kMicroseconds);
  const Index whole = micro / kMicroseconds;
  std::string text = fmt::format("{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
  const Index part = micro % kMicroseconds;
  if (part == 0) return text;
  return part % 1000 == 0 ? fmt::format("{}.{:03}", text, part / 1000) : fmt::format("{}.{:06}", text, part);
}

}  // namespace

std::string iso_text(double moment, const SequenceSet& set, const std::optional<TimeSpacing>& spacing) {
  if (set.time_kind == TimeKind::clock) return clock_text(moment);
  if (set.time_kind != TimeKind::date) return fmt::format("{:.15g}", moment);
  const CivilTime time(moment);
  std::string date =
      fmt::format("{:04}-{:02}-{:02}", static_cast<int>(time.date.year()), time.month(), time.day_of_month());
  const bool whole_days = !spacing || spacing->unit != TimeUnit::second || std::fmod(spacing->step, kSecondsADay) == 0;
  if (time.seconds == 0 && whole_days && !set.zoned) return date;
  return fmt::format("{}T{}{}", date, clock_text(time.seconds), set.zoned ? "Z" : "");
}

std::optional<double> moment_in(const std::string& text, const SequenceSet& set) {
  if (set.time_kind == TimeKind::number) {
    const std::optional<double> number = parse_number<double>(text);
    return number && std::isfinite(*number) ? number : std::nullopt;
  }
  const bool dated = set.time_kind == TimeKind::date;
  if (dated && (text.size() < 4 || !parse_number<int>(text.substr(0, 4)))) return std::nullopt;
  const char* rest = !dated ? "" : text.size() == 4 ? "-01-01" : text.size() == 7 && text[4] == '-' ? "-01" : "";
  const std::optional<Timestamp> time = parse_timestamp(text + rest, DateOrder::year_first);
  return time && time->has_date == dated ? std::optional(time->seconds) : std::nullopt;
}

}  // namespace lockstep
