#include "engine/data/time/gaps.hpp"

#include <fmt/format.h>

#include "engine/data/time/civil.hpp"

namespace lockstep {
namespace {

// Local time skips an hour early on a Sunday in spring, which in the south is September or October.
bool is_clock_put_forward(const SequenceSet& set, const TimeSpacing& spacing, double from, double to) {
  constexpr double kHour = 3600;
  if (set.time_kind != TimeKind::date || set.zoned || spacing.length() > kHour || to - from != spacing.length() + kHour)
    return false;
  const CivilTime skipped(from + spacing.length());
  const unsigned month = skipped.month();
  return skipped.day_of_week() == 0 && skipped.seconds >= kHour && skipped.seconds <= 3 * kHour &&
         (month == 3 || month == 4 || month == 9 || month == 10);
}

}  // namespace

GapRule usual_gap_rule(const SpacingEstimate& estimate) {
  constexpr double kUneven = 10;
  constexpr double kLongestHoliday = 4;  // from 23 to 27 December
  return {estimate.spacing, !estimate.even                                   ? kUneven
                            : estimate.spacing.unit == TimeUnit::working_day ? kLongestHoliday
                                                                             : 1};
}

void find_gaps(const SequenceSet& set, const RowRange& sequence, const GapRule& rule, TimeGaps& found) {
  constexpr double kSlack = 0.5;  // for months of unequal length, and clocks that jitter
  for (Index row = sequence.first + 1; row <= sequence.last(); ++row) {
    const double from = set.moment_of(row - 1);
    const double to = set.moment_of(row);
    const double steps = rule.spacing.steps_between(from, to);
    if (steps <= 1 + kSlack) continue;
    const bool is_gap = steps > rule.most_steps + kSlack && !is_clock_put_forward(set, rule.spacing, from, to);
    if (is_gap) found.rows.push_back(row);
    Holes& holes = is_gap ? found.gaps : found.spanned;
    if (holes.count++ == 0)
      holes.first = fmt::format("{} long and ends at {}", duration_text(to - from, rule.spacing.unit),
                                set.origin_of(sequence, row).name);
  }
}

}  // namespace lockstep
