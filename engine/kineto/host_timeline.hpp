// What the threads that train were doing: the steps, their phases, and the time outside any operator.
#pragma once

#include <set>

#include "engine/kineto/trace.hpp"
#include "engine/record/account.hpp"

namespace lockstep::kineto {

struct HostStep : Interval {
  Index number = 0;
};

class HostTimeline {
 public:
  // A trace in which no time passes is an InputError.
  explicit HostTimeline(const Trace& trace);

  StepBounds step_bounds = StepBounds::markers;
  std::vector<HostStep> steps;  // in order, and apart
  Intervals in_steps;
  std::vector<Interval> passes;  // of backward
  Intervals backward;
  Intervals update;
  Intervals loading;
  Intervals collectives;  // that other threads of the host carry out
  Intervals python;       // long stretches in no operator and no call to the driver

  bool trains(const Event& event) const { return threads_.empty() || threads_.contains(event.place); }
  Part phase_at(double time) const;
  // Null outside the steps.
  const HostStep* step_at(double time) const;
  // Null if that thread was in none.
  const Event* operator_around(const Event& call) const;
  // The first operator of the step that autograd recorded. Null if there is none.
  const Event* first_of_model(const HostStep& step) const;
  // The innermost function of the script at that time, if the trace has stacks.
  std::string function_at(double time) const;

 private:
  void find_steps();
  void find_threads();
  void find_passes();
  void find_updates();

  const Trace& trace_;
  std::set<std::uint32_t> threads_;
};

// The events that begin within the bounds.
std::span<const Event> beginning_in(const std::vector<Event>& events, Interval bounds);

inline auto has_role(Role role) {
  return [role](const Event& event) { return event.role == role; };
}

}  // namespace lockstep::kineto
