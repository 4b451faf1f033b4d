#include "engine/kineto/intervals.hpp"

#include <algorithm>

namespace lockstep::kineto {

Intervals::Intervals(std::vector<Interval> intervals) {
  if (!std::ranges::is_sorted(intervals, {}, &Interval::begin)) std::ranges::sort(intervals, {}, &Interval::begin);
  for (const Interval& interval : intervals) append(interval);
}

void Intervals::append(Interval interval) {
  if (interval.end <= interval.begin) return;
  if (intervals_.empty() || interval.begin > intervals_.back().end) return intervals_.push_back(interval);
  intervals_.back().end = std::max(intervals_.back().end, interval.end);
}

Intervals Intervals::operator|(const Intervals& other) const {
  Intervals both;
  auto theirs = other.intervals_.begin();
  for (const Interval& own : intervals_) {
    for (; theirs != other.intervals_.end() && theirs->begin < own.begin; ++theirs) both.append(*theirs);
    both.append(own);
  }
  for (; theirs != other.intervals_.end(); ++theirs) both.append(*theirs);
  return both;
}

Intervals Intervals::operator&(const Intervals& other) const {
  Intervals common;
  auto own = intervals_.begin();
  auto theirs = other.intervals_.begin();
  while (own != intervals_.end() && theirs != other.intervals_.end()) {
    common.append({std::max(own->begin, theirs->begin), std::min(own->end, theirs->end)});
    ++(own->end < theirs->end ? own : theirs);
  }
  return common;
}

Intervals Intervals::operator-(const Intervals& other) const {
  Intervals rest;
  auto theirs = other.intervals_.begin();
  for (Interval own : intervals_) {
    for (; theirs != other.intervals_.end() && theirs->begin < own.end; ++theirs) {
      rest.append({own.begin, theirs->begin});
      own.begin = std::max(own.begin, theirs->end);
      if (theirs->end > own.end) break;
    }
    rest.append(own);
  }
  return rest;
}

Intervals Intervals::longer_than(double ms) const {
  return time_of(intervals_, [ms](const Interval& interval) { return interval.ms() > ms; });
}

double Intervals::ms() const {
  double ms = 0;
  for (const Interval& interval : intervals_) ms += interval.ms();
  return ms;
}

std::span<const Interval> Intervals::overlapping(Interval bounds) const {
  const auto first = std::ranges::upper_bound(intervals_, bounds.begin, {}, &Interval::end);
  return {first, std::ranges::lower_bound(first, intervals_.end(), bounds.end, {}, &Interval::begin)};
}

double Intervals::ms_within(Interval bounds) const {
  double ms = 0;
  for (const Interval& interval : overlapping(bounds))
    ms += std::min(interval.end, bounds.end) - std::max(interval.begin, bounds.begin);
  return std::max(ms, 0.0);
}

bool Intervals::holds(double time) const {
  const auto next = std::ranges::upper_bound(intervals_, time, {}, &Interval::end);
  return next != intervals_.end() && next->begin <= time;
}

}  // namespace lockstep::kineto
