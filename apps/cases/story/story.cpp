#include "apps/cases/story/story.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/cases/story/phrases.hpp"
#include "engine/io/units.hpp"

namespace lockstep::classic {

void note_fewer_steps(Story& story, const ModelKind& kind) {
  if (const Index steps = story.before.result.steps; steps < kind.gpu_steps)
    story.caveats.push_back(fmt::format("Scaled down: {} steps, not {}.", steps, kind.gpu_steps));
}

void qualify(Story& story, bool quick, const std::vector<Run>& runs) {
  if (story.before.rehearsed()) story.verdict += " Two ranks were rehearsed, not measured.";
  if (quick) story.caveats.emplace_back("Scaled down: with --quick the runs are too short to trust their times.");
  const auto held_up = std::ranges::count_if(runs, [](const Run& run) { return run.cost_ms(cause::kStraggler) > 0; });
  if (held_up == 0) return;
  story.caveats.push_back(
      fmt::format("Disturbed: {} of the {} runs had a straggler, a rank that was slowed by something that is no part "
                  "of this case. Other work on the machine can do that, and then the times compare badly.",
                  held_up, runs.size()));
}

std::vector<Outcome> outcomes_of(const Story& story) {
  std::vector<Outcome> outcomes;
  const auto follow = [&](const std::string& cause) {
    if (std::ranges::count(outcomes, cause, &Outcome::cause) > 0) return;
    const double before_ms = story.before.cost_ms(cause);
    const double after_ms = story.after.cost_ms(cause);
    const char* word = faster(after_ms, before_ms) ? "shrunk" : "not cured";
    if (after_ms == 0) word = std::ranges::count(story.left_out, cause) > 0 ? "left out" : "removed";
    if (before_ms == 0) word = after_ms == 0 ? "not found here" : "new";
    outcomes.push_back({cause, before_ms, after_ms, word});
  };
  std::ranges::for_each(story.known_for, follow);
  for (const Run* run : {&story.before, &story.after})
    std::ranges::for_each(run->diagnosis.findings, follow, &Finding::cause);
  return outcomes;
}

report::Table before_and_after(const Story& story) {
  const auto batch = [](const Run& run) { return std::to_string(run.profile.batch); };
  const auto cost = [](double ms) { return ms > 0 ? format_ms(ms) : "-"; };
  report::Table table{.title = "Before and after",
                      .caption = "A finding's cost is for one step. Below a tenth of the step there is no finding.",
                      .headings = {"", fmt::format("before{}", story.before.suffix()),
                                   fmt::format("after{}", story.after.suffix()), ""},
                      .rows = {{{"batch", batch(story.before), batch(story.after), ""}},
                               {{"step", format_ms(story.before.step_ms()), format_ms(story.after.step_ms()), ""}}}};
  for (const Outcome& each : outcomes_of(story))
    table.rows.push_back({{each.cause, cost(each.before_ms), cost(each.after_ms), each.word}});
  return table;
}

}  // namespace lockstep::classic
