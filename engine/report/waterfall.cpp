#include "engine/report/waterfall.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/report/figure.hpp"
#include "engine/report/text.hpp"

namespace lockstep::report {
namespace {

constexpr double kBarHeight = 22;
constexpr double kPitch = 30;
constexpr double kLeastShare = 0.01;  // of the step, for a part to have a row of its own
constexpr std::size_t kLongestLabel = 18;

struct Stage {
  std::string label;
  double ms = 0;
  std::string explanation;
  std::string colour;
  bool modelled = false;
  bool total = false;  // stands on zero, where a loss stands on the stage before
};

std::string amount_of(const Stage& stage) {
  return fmt::format("{}{}", !stage.total && stage.ms > 0 ? "+" : "", format_duration(stage.ms));
}

void draw_stages(Figure& figure, const std::vector<Stage>& stages) {
  std::vector<double> ends;
  for (const Stage& stage : stages) {
    ends.push_back(stage.total ? stage.ms : ends.back() + stage.ms);
    figure.left =
        std::max(figure.left, 12 + 7 * static_cast<int>(std::min(count_characters(stage.label), kLongestLabel)));
  }
  const Axis axis = linear_axis(std::min(0.0, std::ranges::min(ends)), std::max(0.0, std::ranges::max(ends)));
  figure.right = 72;
  figure.height = 4;
  figure.x_label = "ms a step";
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const Stage& stage = stages[i];
    const double from = axis.percent(ends[i] - stage.ms);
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
}

std::string explanations(const std::vector<Stage>& stages) {
  std::string html;
  for (const Stage& stage : stages) {
    if (stage.explanation.empty()) continue;
    html += fmt::format(R"(<li><span class="dot {}"></span><b>{}</b> <span class="amount">{}</span> {}</li>)",
                        stage.colour, escape(stage.label), amount_of(stage), escape(stage.explanation));
  }
  return element("ul", html, "explanations");
}

std::string waterfall_html(Figure figure, const std::vector<Stage>& stages) {
  draw_stages(figure, stages);
  return element("div", figure_html(figure) + explanations(stages), "waterfall");
}

std::string describe_side(Field side) {
  const double ranks = side["ranks"].number();
  const std::string count = known(ranks) ? format_quantity(ranks) + (ranks == 1 ? " rank" : " ranks") : "";
  return fmt::format("{} ({})", side["name"].text("a run"),
                     joined({count, format_duration(side["step_ms"].number())}, ", "));
}

}  // namespace

std::string comparison_waterfall(Field comparison, const std::string& said) {
  const bool modelled = comparison["modelled"].is_true();
  std::vector<Stage> stages{
      {.label = "ideal", .ms = comparison["ideal_ms"].number(), .colour = "backward", .total = true}};
  for (const Field loss : comparison["losses"].items()) {
    const std::string cause = loss["cause"].text("other");
    const std::string colour = colour_of_cause(cause);
    std::string label = cause;
    std::ranges::replace(label, '_', ' ');
    stages.push_back(
        {label, loss["ms"].number(0), loss["explanation"].text(), colour, modelled && colour == "exchange"});
  }
  stages.push_back(
      {modelled ? "rehearsed" : "measured", comparison["measured_ms"].number(), "", "measured", modelled, true});

  std::string chips = modelled ? element("span", "modelled, not measured", "chip modelled") : "";
  if (known(comparison["speedup"].number())) {
    const double ideal = comparison["ideal_speedup"].number();
    chips += element("span",
                     fmt::format("speed-up {}×{}", format_number(comparison["speedup"].number()),
                                 known(ideal) ? " of an ideal " + format_quantity(ideal) + "×" : ""),
                     "chip");
  }
  if (comparison["equal_work"] && !comparison["equal_work"].is_true())
    chips += element("span", "the runs did unequal work", "chip warning");
  std::string notes;
  for (const Field note : comparison["notes"].items()) notes += element("li", escape(note.text()));
  const std::string verdict = comparison["verdict"].text();
  const std::string title = describe_side(comparison["other"]) + " against " + describe_side(comparison["baseline"]);
  const bool drawable = known(stages.front().ms) && known(stages.back().ms);
  return element("div",
                 element("h3", escape(title)) + element("p", verdict == said ? "" : escape(verdict)) +
                     element("p", chips, "chips") + (drawable ? waterfall_html({}, stages) : "") +
                     element("ul", notes, "notes"),
                 "card comparison");
}

std::string run_waterfall(const Run& run) {
  const double step_ms = run.mean_step_ms();
  if (!known(step_ms)) return "";
  std::vector<Stage> stages{
      {"useful compute", run.useful_ms(), "Forward, backward and the optimizer.", "backward", false, true}};
  double repeated_ms = -run.useful_ms();
  double rest_ms = step_ms;
  for (std::size_t index = 0; index + 1 < kParts.size(); ++index) {
    const PartLook& part = kParts.at(index);
    const double ms = run.mean_part_ms(part);
    if (index >= kUsefulParts && ms < kLeastShare * step_ms) continue;
    rest_ms -= ms;
    if (index < kUsefulParts) {
      repeated_ms += ms;
    } else {
      stages.push_back({part.label, ms, part.meaning, part.name, run.rehearsed() && index == find_part("exchange")});
    }
  }
  if (repeated_ms > kLeastShare * step_ms)
    stages.push_back({"duplicated work", repeated_ms, "Compute on samples that another rank also had.", "loss"});
  std::stable_sort(stages.begin() + 1, stages.end(), [](const Stage& a, const Stage& b) { return a.ms > b.ms; });
  if (std::abs(rest_ms) > 0.0005 * step_ms)
    stages.push_back({"the rest", rest_ms, "Gaps between the parts, and parts under 1% of the step.", "other"});
  stages.push_back(
      {run.rehearsed() ? "rehearsed step" : "measured step", step_ms, "", "measured", run.rehearsed(), true});
  const std::string whose = run.accounts().size() > 1 ? ", on the average rank" : "";
  return element("div", element("h3", "From useful compute to the step" + whose) + waterfall_html({}, stages), "card");
}

}  // namespace lockstep::report
