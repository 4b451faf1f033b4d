#include "engine/report/sections/stretches.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

namespace lockstep::report {
namespace {

using SpansByStep = std::map<Index, std::vector<TimelineEvent>>;

constexpr int kMostRanks = 128;
constexpr std::size_t kStepsInView = 3;

// As the first rank's compute stream saw it: the host runs ahead, and other ranks may lag.
TracedStep bounds_of(const std::vector<TimelineEvent>& spans) {
  const auto row = [](const TimelineEvent& span) { return std::pair(span.track, span.rank); };
  const TimelineEvent& first = *std::ranges::min_element(spans, {}, row);
  TracedStep step{first.step, first.start_ms, first.start_ms};
  for (const TimelineEvent& span : spans) {
    if (row(span) != row(first)) continue;
    step.start_ms = std::min(step.start_ms, span.start_ms);
    step.end_ms = std::max(step.end_ms, span.start_ms + span.ms);
  }
  return step;
}

// The first of the `count` steps in a row that are nearest to the median in length.
std::size_t find_typical(const std::vector<TracedStep>& steps, std::size_t count) {
  std::vector<double> lengths(steps.size());
  std::ranges::transform(steps, lengths.begin(), [](const TracedStep& step) { return step.end_ms - step.start_ms; });
  std::vector<double> sorted = lengths;
  std::ranges::sort(sorted);
  std::vector<double> distances(steps.size() - count + 1);
  for (std::size_t first = 0; first < distances.size(); ++first) {
    for (std::size_t i = 0; i < count; ++i)
      distances[first] += std::abs(lengths[first + i] - sorted[sorted.size() / 2]);
  }
  return std::ranges::min_element(distances) - distances.begin();
}

Stretch cut_stretch(const std::vector<TracedStep>& steps, SpansByStep& spans, std::size_t most_steps,
                    std::size_t most_spans) {
  const std::size_t kept = std::min(most_steps, steps.size());
  const std::size_t in_view = std::min(kStepsInView, kept);
  const std::size_t typical = find_typical(steps, in_view);
  const std::size_t first = std::min(typical - std::min(typical, (kept - in_view) / 2), steps.size() - kept);
  Stretch stretch;
  for (std::size_t i = first; i < first + kept; ++i) {
    stretch.steps.push_back(steps[i]);
    std::ranges::move(spans[steps[i].number], std::back_inserter(stretch.spans));
  }
  const double origin = std::ranges::min_element(stretch.spans, {}, &TimelineEvent::start_ms)->start_ms;
  for (TimelineEvent& span : stretch.spans) {
    span.start_ms -= origin;
    stretch.ms = std::max(stretch.ms, span.start_ms + span.ms);
  }
  for (TracedStep& step : stretch.steps) step = {step.number, step.start_ms - origin, step.end_ms - origin};
  stretch.view_start_ms = stretch.steps[typical - first].start_ms;
  stretch.view_end_ms = stretch.steps[typical - first + in_view - 1].end_ms;
  if (stretch.view_end_ms - stretch.view_start_ms < 1e-4 * stretch.ms) {
    stretch.view_start_ms = 0;
    stretch.view_end_ms = stretch.ms;
  }

  if (stretch.spans.size() > most_spans) {
    std::ranges::sort(stretch.spans, std::greater(), &TimelineEvent::ms);
    stretch.spans.resize(most_spans);
  }
  std::ranges::sort(stretch.spans, {}, [](const TimelineEvent& span) {
    return std::tuple(span.rank, span.track, span.start_ms, -span.ms);
  });
  return stretch;
}

}  // namespace

TimelineView choose_stretches(const RunRecord& run, std::size_t most_spans) {
  TimelineView view;
  for (const TimelineEvent& event : run.timeline.events) view.ranks = std::max(view.ranks, event.rank + 1);
  const std::set<int> shown = ranks_to_show(run, view.ranks, kMostRanks);
  SpansByStep spans;
  for (const TimelineEvent& event : run.timeline.events) {
    if (shown.contains(event.rank)) spans[event.step].push_back(event);
  }
  std::vector<std::vector<TracedStep>> runs_of_steps;
  std::size_t spans_per_step = 1;
  for (const auto& [step, own] : spans) {
    spans_per_step = std::max(spans_per_step, own.size());
    if (runs_of_steps.empty() || runs_of_steps.back().back().number != step - 1) runs_of_steps.emplace_back();
    runs_of_steps.back().push_back(bounds_of(own));
  }

  // The first and the last stretch if there is room for both, and at least two steps even if there is not.
  const std::size_t most_steps = std::max<std::size_t>(most_spans / spans_per_step, 2);
  if (runs_of_steps.size() > 1)
    runs_of_steps.erase(runs_of_steps.begin() + (most_steps < 4 * kStepsInView ? 0 : 1), runs_of_steps.end() - 1);
  for (const std::vector<TracedStep>& steps : runs_of_steps) {
    view.stretches.push_back(cut_stretch(steps, spans, most_steps / runs_of_steps.size(), 3 * most_spans));
  }
  return view;
}

}  // namespace lockstep::report
