#include "engine/kineto/host_timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace lockstep::kineto {
namespace {

constexpr double kShortestStepMs = 1e-3;
constexpr double kForever = std::numeric_limits<double>::infinity();

std::vector<HostStep> marked_steps(const Trace& trace) {
  std::vector<HostStep> steps;
  for (const Event& scope : trace.scopes) {
    if (scope.role != Role::step || scope.ms() < kShortestStepMs) continue;
    // The profiler opens a step after the loop's last, in which nothing is done.
    const bool works = !beginning_in(trace.operators, scope).empty() ||
                       std::ranges::any_of(beginning_in(trace.calls, scope), has_role(Role::launch));
    if (!works || (!steps.empty() && (scope.number <= steps.back().number || scope.end <= steps.back().end))) continue;
    const bool follows = !steps.empty() && (scope.number == steps.back().number + 1 || scope.begin < steps.back().end);
    const HostStep step{{follows ? steps.back().end : scope.begin, scope.end}, scope.number};
    if (step.ms() >= kShortestStepMs) steps.push_back(step);
  }
  return steps;
}

std::vector<HostStep> steps_between_updates(const Trace& trace) {
  std::vector<HostStep> steps;
  const Event* last = nullptr;
  for (const Event& scope : trace.scopes) {
    if (scope.role != Role::update) continue;
    if (last != nullptr && (scope.name != last->name || scope.begin < last->end + kShortestStepMs)) continue;
    if (last != nullptr) steps.push_back({{last->end, scope.end}, std::ssize(steps) + 1});
    last = &scope;
  }
  return steps;
}

HostStep whole_trace(const Trace& trace) {
  HostStep step{{kForever, -kForever}, 1};
  for (const std::vector<Event>* events : {&trace.operators, &trace.scopes, &trace.calls, &trace.gpu_work}) {
    for (const Event& event : *events) {
      if (event.role != Role::script) step = {{std::min(step.begin, event.begin), std::max(step.end, event.end)}, 1};
    }
  }
  if (step.ms() < kShortestStepMs) throw InputError(fmt::format("no time passes in {}", trace.path.string()));
  return step;
}

}  // namespace

std::span<const Event> beginning_in(const std::vector<Event>& events, Interval bounds) {
  const auto first = std::ranges::lower_bound(events, bounds.begin, {}, &Event::begin);
  return {first, std::ranges::lower_bound(first, events.end(), bounds.end, {}, &Event::begin)};
}

HostTimeline::HostTimeline(const Trace& trace) : trace_(trace) {
  constexpr double kUsualPythonMs = 0.2;  // between two operators
  find_steps();
  find_threads();
  find_passes();
  find_updates();
  in_steps = Intervals({steps.begin(), steps.end()});
  loading = time_of(trace.scopes, [&](const Event& scope) { return scope.role == Role::loader && trains(scope); });
  collectives = time_of(trace.scopes, has_role(Role::collective));
  const auto own = [&](const Event& event) { return trains(event); };
  if (!trace.operators.empty())
    python = (in_steps - time_of(trace.operators, own) - time_of(trace.calls, own)).longer_than(kUsualPythonMs);
}

void HostTimeline::find_steps() {
  steps = marked_steps(trace_);
  if (!steps.empty()) return;
  steps = steps_between_updates(trace_);
  step_bounds = steps.empty() ? StepBounds::whole_trace : StepBounds::optimizer;
  if (steps.empty()) steps = {whole_trace(trace_)};
}

// The threads of Gloo and of the loader's pinning call the driver too, and nothing waits for them there.
void HostTimeline::find_threads() {
  for (const Event& scope : trace_.scopes) {
    if (scope.role == Role::step || scope.role == Role::update) threads_.insert(scope.place);
  }
  for (const Event& each : trace_.operators) {
    if (each.role == Role::backward || each.number >= 0) threads_.insert(each.place);
  }
  // Some versions number the threads of calls in another way.
  if (!trace_.calls.empty() && std::ranges::none_of(trace_.calls, [&](const Event& call) { return trains(call); }))
    threads_.clear();
}

void HostTimeline::find_passes() {
  bool open = false;
  for (const Event& each : trace_.operators) {
    if (each.role != Role::backward) {
      open = open && (each.number < 0 || each.begin < passes.back().end);
    } else if (std::exchange(open, true) && step_at(each.begin) == step_at(passes.back().begin)) {
      passes.back().end = std::max(passes.back().end, each.end);
    } else {
      passes.push_back({each.begin, each.end});
    }
  }
  backward = Intervals(passes);
}

// What comes between backward and the optimizer, such as clipping, counts for the update. So does what follows backward
// in a script that updates its weights itself.
void HostTimeline::find_updates() {
  const Intervals optimizer = time_of(trace_.scopes, has_role(Role::update));
  std::vector<Interval> tails;
  for (std::size_t index = 0; index < passes.size(); ++index) {
    const HostStep* step = step_at(passes[index].begin);
    if (step == nullptr) continue;
    Interval tail{passes[index].end,
                  std::min(step->end, index + 1 < passes.size() ? passes[index + 1].begin : kForever)};
    if (optimizer.all().empty()) {
      const std::span<const Event> after = beginning_in(trace_.operators, tail);
      const auto recorded = std::ranges::find_if(after, [](const Event& each) { return each.number >= 0; });
      tails.push_back({tail.begin, recorded == after.end() ? tail.end : recorded->begin});
    } else if (!optimizer.overlapping(tail).empty()) {
      tails.push_back({tail.begin, optimizer.overlapping(tail).front().begin});
    }
  }
  update = optimizer | Intervals(std::move(tails)) | time_of(trace_.scopes, has_role(Role::zero_grad));
  backward = backward - optimizer;
}

Part HostTimeline::phase_at(double time) const {
  return backward.holds(time) ? Part::backward : update.holds(time) ? Part::optimizer : Part::forward;
}

const HostStep* HostTimeline::step_at(double time) const {
  const auto step = std::ranges::upper_bound(steps, time, {}, &HostStep::end);
  return step != steps.end() && step->holds(time) ? &*step : nullptr;
}

const Event* HostTimeline::operator_around(const Event& call) const {
  constexpr int kMostPassedOver = 16;  // of other threads
  auto each = std::ranges::upper_bound(trace_.operators, call.begin, {}, &Event::begin);
  for (int passed = 0; each != trace_.operators.begin() && passed < kMostPassedOver; ++passed) {
    if (--each; each->holds(call.begin) && (each->place == call.place || threads_.empty())) return &*each;
  }
  return nullptr;
}

// Each operator has the number that autograd's next node will get, so the number rises after one that made a node.
const Event* HostTimeline::first_of_model(const HostStep& step) const {
  const Event* last = nullptr;
  for (const Event& each : beginning_in(trace_.operators, step)) {
    if (each.number < 0) continue;
    if (last != nullptr && each.number > last->number) return last;
    last = &each;
  }
  return nullptr;
}

std::string HostTimeline::function_at(double time) const {
  const Event* innermost = nullptr;
  for (const Event& scope : beginning_in(trace_.scopes, {-kForever, time})) {
    if (scope.role == Role::script && scope.holds(time) && trains(scope)) innermost = &scope;
  }
  return innermost != nullptr ? trace_.name_of(*innermost) : "";
}

}  // namespace lockstep::kineto
