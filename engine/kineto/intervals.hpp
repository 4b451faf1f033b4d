// Sets of time. Kernels overlap across streams, so an account is made of unions and differences, never of sums.
#pragma once

#include <span>
#include <vector>

namespace lockstep::kineto {

// In ms.
struct Interval {
  double begin = 0;
  double end = 0;

  double ms() const { return end - begin; }
  bool holds(double time) const { return begin <= time && time < end; }
};

class Intervals {
 public:
  Intervals() = default;
  // They may overlap, be empty and come in any order.
  explicit Intervals(std::vector<Interval> intervals);

  Intervals operator|(const Intervals& other) const;
  Intervals operator&(const Intervals& other) const;
  Intervals operator-(const Intervals& other) const;
  Intervals longer_than(double ms) const;

  double ms() const;
  double ms_within(Interval bounds) const;
  bool holds(double time) const;
  // In order, apart from each other, and none empty.
  const std::vector<Interval>& all() const { return intervals_; }
  std::span<const Interval> overlapping(Interval bounds) const;

 private:
  void append(Interval interval);

  std::vector<Interval> intervals_;
};

// The time of the events that `wanted` accepts.
template <class Events, class Wanted>
Intervals time_of(const Events& events, const Wanted& wanted) {
  std::vector<Interval> intervals;
  for (const auto& event : events) {
    if (wanted(event)) intervals.push_back({event.begin, event.end});
  }
  return Intervals(std::move(intervals));
}

}  // namespace lockstep::kineto
