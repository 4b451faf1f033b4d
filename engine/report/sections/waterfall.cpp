// Times that follow one another: from the ideal step to the measured one, a loss at a time, and the whole run.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/io/units.hpp"
#include "engine/record/whole_run.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep::report {
namespace {

constexpr double kBarHeight = 22;
constexpr double kPitch = 30;
constexpr double kLeastShare = 0.01;  // of the step, for a part to have a row of its own
constexpr std::size_t kLongestLabel = 19;

struct Stage {
  std::string label;
  double ms = 0;
  std::string explanation;
  std::string colour;
  bool modelled = false;
  bool total = false;  // starts at zero, whereas a loss starts where the stage before it ends
};

std::string amount_of(const Stage& stage) {
  return fmt::format("{}{}", !stage.total && stage.ms > 0 ? "+" : "", format_duration(stage.ms));
}

struct TimeUnit {
  const char* label = "ms a step";
  double ms = 1;
};

Figure draw_stages(const std::vector<Stage>& stages, TimeUnit unit) {
  Figure figure{.x_label = unit.label, .right = 72, .height = 4};
  std::vector<double> ends;
  for (const Stage& stage : stages) {
    ends.push_back((stage.total || ends.empty() ? 0 : ends.back()) + stage.ms / unit.ms);
    figure.left =
        std::max(figure.left, 12 + 7 * static_cast<int>(std::min(count_characters(stage.label), kLongestLabel)));
  }
  const Axis axis = linear_axis(std::min(0.0, std::ranges::min(ends)), std::max(0.0, std::ranges::max(ends)));
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const Stage& stage = stages[i];
    const double from = axis.percent(ends[i] - stage.ms / unit.ms);
    const double to = axis.percent(ends[i]);
    const Box box{std::min(from, to), std::max(std::abs(to - from), 0.25), figure.height, kBarHeight};
    const double middle = box.y + kBarHeight / 2;
    if (i + 1 < stages.size()) figure.vertical_line(to, box.y, box.y + kPitch + kBarHeight, "edge");
    figure.rect(box, stage.colour + (stage.ms < 0 ? " gain" : ""),
                joined({stage.label + ": " + amount_of(stage), stage.explanation}, "\n"));
    if (stage.modelled) figure.hatch(box);
    figure.text(0, middle, shorten(stage.label, kLongestLabel), stage.total ? "end strong" : "end", -8);
    figure.text(box.x + box.width, middle, amount_of(stage), stage.total ? "strong" : "", 6);
    figure.height += kPitch;
  }
  figure.add_x_axis(axis, 0);
  if (std::ranges::any_of(stages, &Stage::modelled)) figure.legend.push_back(colour_key("modelled", "measured", true));
  if (std::ranges::min(stages, {}, &Stage::ms).ms < 0)
    figure.legend.push_back(colour_key("time won back", "loss gain"));
  return figure;
}

std::string waterfall_html(const std::vector<Stage>& stages, TimeUnit unit = {}, const std::string& caption = "") {
  std::string html;
  for (const Stage& stage : stages) {
    if (stage.explanation.empty()) continue;
    html += fmt::format(R"(<li><span class="dot {}"></span><b>{}</b> <span class="amount">{}</span> {}</li>)",
                        stage.colour, escape(stage.label), amount_of(stage), escape(stage.explanation));
  }
  Figure figure = draw_stages(stages, unit);
  figure.caption = caption;
  return element("div", figure_html(figure) + element("ul", html, "explanations"), "waterfall");
}

std::string describe_side(const ComparedRun& run) {
  return fmt::format("{} ({}, {})", run.name, count_of(run.ranks, "rank"), format_duration(run.step_ms));
}

}  // namespace

std::string comparison_waterfall(const Comparison& comparison, const std::string& headline) {
  const bool modelled = comparison.modelled;
  std::vector<Stage> stages{{.label = "ideal", .ms = comparison.ideal_ms, .colour = "backward", .total = true}};
  for (const LostTime& loss : comparison.losses)
    stages.push_back(
        {loss.cause, loss.ms, loss.explanation, colour_of(loss.part), modelled && loss.part == Part::exchange});
  stages.push_back({modelled ? "rehearsed" : "measured", comparison.other.step_ms, "", "measured", modelled, true});

  std::string chips = modelled ? element("span", "modelled, not measured", "chip modelled") : "";
  chips += element("span",
                   fmt::format("speed-up {}× of an ideal {}×", format_number(comparison.speedup),
                               format_quantity(comparison.ideal_speedup)),
                   "chip");
  if (!comparison.equal_work) chips += element("span", "the runs did unequal work", "chip warning");
  const std::string title = describe_side(comparison.other) + " against " + describe_side(comparison.baseline);
  return element("div",
                 element("h3", escape(title)) +
                     element("p", comparison.verdict == headline ? "" : escape(comparison.verdict)) +
                     element("p", chips, "chips") + (known(comparison.ideal_ms) ? waterfall_html(stages) : "") +
                     list_html(comparison.notes),
                 "card comparison");
}

std::string run_waterfall(const RunRecord& run) {
  if (!run.timed()) return "";
  const Account account = run.mean_account();
  const double step_ms = account.step_ms;
  std::vector<Stage> stages{
      {"useful compute", useful_ms(run), "Forward, backward and the optimizer.", "backward", false, true}};
  const double contention_ms = std::min(run.contention_ms(), account.compute_ms());
  const double repeated_ms = account.compute_ms() - useful_ms(run) - contention_ms;
  double rest_ms = step_ms - account.compute_ms();
  if (contention_ms > kLeastShare * step_ms) {
    stages.push_back({"contention", contention_ms, "Backward, slowed by the exchange beside it.", "loss"});
  } else {
    rest_ms += contention_ms;
  }
  for (const auto& [part, label, meaning] : std::span(kParts).subspan(kComputeParts.size())) {
    if (part == Part::other || account[part] < kLeastShare * step_ms) continue;
    rest_ms -= account[part];
    stages.push_back({label, account[part], meaning, colour_of(part), run.rehearsed() && part == Part::exchange});
  }
  if (repeated_ms > kLeastShare * step_ms)
    stages.push_back({"duplicated work", repeated_ms, "Compute on samples that another rank also had.", "loss"});
  std::stable_sort(stages.begin() + 1, stages.end(), [](const Stage& a, const Stage& b) { return a.ms > b.ms; });
  if (std::abs(rest_ms) > 0.0005 * step_ms)
    stages.push_back({"the rest", rest_ms, "Gaps between the parts, and parts under 1% of the step.", "other"});
  stages.push_back(
      {run.rehearsed() ? "rehearsed step" : "measured step", step_ms, "", "measured", run.rehearsed(), true});
  const std::string whose = run.profile.ranks.size() > 1 ? ", on the average rank" : "";
  return element("div", element("h3", "From useful compute to the step" + whose) + waterfall_html(stages), "card");
}

std::string whole_run_waterfall(const RunProfile& profile) {
  constexpr std::array<const char*, kRunStageNames.size()> kColours{"exchange", "backward", "input", "allocator",
                                                                    "launch"};
  const double total_ms = profile.total_run_ms();
  if (total_ms <= 0) return "";
  std::vector<Stage> stages;
  for (const auto& [info, ms] : whole_run_parts(profile)) {
    if (ms >= kLeastShownShare * total_ms)
      stages.push_back({info.label, ms, info.meaning, kColours.at(static_cast<std::size_t>(info.stage))});
  }
  stages.push_back({.label = "the whole run", .ms = total_ms, .colour = "measured", .total = true});
  const std::string title =
      fmt::format("Training took {} of the run's {}", format_share(stage_ms(profile, RunStage::training), total_ms),
                  format_duration(total_ms));
  const std::string beside = fmt::format(
      "These are rank 0's times, from the start of the program. Beside them, another thread spent {} on writing files.",
      format_duration(profile.background_writing_ms));
  const TimeUnit unit = total_ms < 10 * 60e3 ? TimeUnit{"seconds", 1e3} : TimeUnit{"minutes", 60e3};
  return element("div", element("h3", escape(title)) + waterfall_html(stages, unit, beside), "card");
}

}  // namespace lockstep::report
