// lockstep scale: its flags, and its series as text, as JSON and as a page.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "apps/cli/explanation.hpp"
#include "apps/cli/training_flags.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/comparison_output.hpp"
#include "apps/diagnose/sweep.hpp"
#include "engine/forecast/link_file.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep::diagnose {
namespace {

struct ScaleOptions {
  SweepOptions sweep;
  ScalingPlan plan;
  std::vector<int> batches;
  std::vector<std::string> modes{"strong", "weak"};
  bool real = false;
};

struct Series {
  std::string mode;
  int batch = 0;
  std::vector<ScalingPoint> points;

  std::string name() const { return fmt::format("{}, batch {}{}", mode, batch, mode == "weak" ? " a rank" : ""); }
};

// The counts double up to the number of devices, and at least to 4.
std::vector<int> default_ranks(int devices) {
  std::vector<int> ranks{2, 4};
  while (ranks.back() < devices) ranks.push_back(std::min(2 * ranks.back(), devices));
  return ranks;
}

std::string series_text(const Series& series) {
  report::Table table{.title = "Scaling: " + series.name(),
                      .headings = {"ranks", "batch", "step", "speed-up", "efficiency", "", "largest loss"},
                      .columns_of_words = 0};
  for (const ScalingPoint& point : series.points) {
    const RunRecord& run = point.run;
    const LostTime loss = point.comparison ? point.comparison->losses.front() : LostTime();
    table.rows.push_back({{std::to_string(run.setup.ranks), std::to_string(run.profile.batch), format_ms(run.step_ms()),
                           fmt::format("{:.2f}x", point.speedup()), format_share(point.speedup(), run.setup.ranks),
                           run.rehearsed() ? "modelled" : "measured",
                           loss.ms > run.step_ms() / 50 ? loss.cause + ", " + format_ms(loss.ms) : ""}});
  }
  return table_text(table);
}

Json series_json(const Series& series) {
  const auto point_json = [](const ScalingPoint& point) {
    return Json{{"ranks", point.run.setup.ranks},
                {"batch", point.run.profile.batch},
                {"step_ms", point.run.step_ms()},
                {"speedup", point.speedup()},
                {"efficiency", point.speedup() / point.run.setup.ranks},
                {"modelled", point.run.rehearsed()},
                {"run", point.run.folder.string()},
                {"comparison", point.comparison ? comparison_json(*point.comparison) : Json()}};
  };
  return {{"mode", series.mode}, {"batch", series.batch}, {"points", json_list(series.points, point_json)}};
}

std::string verdict_of(const std::vector<Series>& all) {
  for (const Series& series : all) {
    if (series.points.size() == 1) continue;
    return series.points[1].comparison->verdict + (series.mode == "weak" ? " The batch grew with the ranks." : "");
  }
  return "Only one rank was run.";
}

ReportPage page_of(const std::vector<Series>& all, const Sweep& sweep, const std::vector<std::string>& notes) {
  ReportPage page{.title = "Scaling of " + command_line(sweep.job()), .verdict = verdict_of(all), .paragraphs = notes};
  std::vector<ChartSeries> lines;
  for (const Series& series : all) {
    ChartSeries measured{.name = series.name()};
    ChartSeries modelled{.name = series.name(), .modelled = true};
    for (const ScalingPoint& point : series.points) {
      (point.run.rehearsed() ? modelled : measured).points.emplace_back(point.run.setup.ranks, point.speedup());
      if (std::ranges::count(page.runs, point.run.name, &RunRecord::name) == 0) page.runs.push_back(point.run);
      if (point.comparison) page.comparisons.push_back(*point.comparison);
    }
    // The dashed line carries on from the last measured point.
    modelled.points.insert(modelled.points.begin(), measured.points.back());
    lines.insert(lines.end(), {measured, modelled});
  }
  std::erase_if(lines, [](const ChartSeries& line) { return line.points.size() == 1; });
  page.charts = {speedup_chart("Speed-up in tokens a second", std::move(lines))};
  return page;
}

void scale(ScaleOptions options) {
  Sweep sweep(options.sweep, "scale");
  ScalingPlan& plan = options.plan;
  if (plan.ranks.empty()) plan.ranks = default_ranks(sweep.devices());
  plan.most_real_ranks = options.real ? kMostSweptRanks : sweep.devices();
  if (options.batches.empty()) options.batches = {sweep.alone().profile.batch};
  std::vector<std::string> notes = sweep.notes();
  std::vector<Series> all;
  std::string text;
  for (const int batch : options.batches) {
    for (const std::string& mode : options.modes) {
      all.push_back({mode, batch, measure_scaling(sweep, plan, mode == "weak", batch, notes)});
      text += series_text(all.back());
    }
  }
  if (plan.ranks.back() > plan.most_real_ranks) {
    notes.push_back(fmt::format(
        "This machine has {} for {}. More are rehearsed: the busiest rank's compute is real, and the link, "
        "{}, is modelled.",
        sweep.alone().on_gpu() ? "GPUs" : "cores", counted(sweep.devices(), "rank"), plan.link.description()));
  }
  if (!sweep.alone().on_gpu())
    notes.emplace_back(
        "These are CPU ranks. GPUs compute far faster relative to their link, so they scale differently.");

  const Json json{{"verdict", verdict_of(all)},
                  {"command", command_line(sweep.job())},
                  {"series", json_list(all, series_json)},
                  {"notes", notes}};
  sweep.publish(page_of(all, sweep, notes), json,
                text + "\n" + labelled("", verdict_of(all)) + labelled("Note  ", notes));
}

}  // namespace

void run_scale(const World& world, const Arguments& arguments) {
  ScaleOptions options;
  Flags flags("lockstep scale [TRAINER|RUN]",
              "Runs a job on more and more ranks, and says what each count loses against the ideal.",
              fmt::format("The job is {}, another trainer, or the one that made RUN. Other flags go to it.\n"
                          "  lockstep scale --batches 64,256\n  lockstep scale train_conv --ranks 2,4 --mode weak",
                          Launch().program));
  add_list_flag(flags, "--ranks", options.plan.ranks, 1, kMostSweptRanks,
                "Beside one rank (2, 4 and on up to the GPUs or cores there are)");
  add_list_flag(flags, "--batches", options.batches, 1, kLargestSweptBatch, "On one rank (the job's own)");
  flags.choice("--mode", options.modes, {{"both", {"strong", "weak"}}, {"strong", {"strong"}}, {"weak", {"weak"}}},
               "strong keeps the batch; weak grows it with the ranks (both)");
  flags.add("--link", "SPEC", "For ranks beyond this machine's devices, which are rehearsed (pcie4x16)",
            [&](const std::string& text) { options.plan.link = load_link(text); });
  add_nics_flag(flags, [&]() -> Link& { return options.plan.link; });
  flags.toggle("--real", options.real, true, "Rehearse nothing, as when mpirun has several nodes");
  add_sweep_flags(flags, options.sweep);
  if (flags.parse(world, arguments)) world.agree([&] { scale(options); });
}

}  // namespace lockstep::diagnose
