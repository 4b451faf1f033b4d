// lockstep scale: strong scaling keeps the batch as ranks are added, and weak scaling keeps each rank's share.
#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/explanation.hpp"
#include "apps/diagnose/commands.hpp"
#include "apps/diagnose/comparison.hpp"
#include "apps/diagnose/sweep.hpp"
#include "engine/io/files.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {
namespace {

constexpr int kMostRanks = 65536;
constexpr int kMostBatch = 1 << 24;
constexpr double kLeastGrowth = 0.6;  // of the tokens that weak scaling asks for; an epoch's last batch is short

struct ScaleOptions {
  SweepOptions sweep;
  std::vector<int> ranks;
  std::vector<int> batches;
  std::vector<std::string> modes{"strong", "weak"};
  std::string link = "pcie4x16";
  bool real = false;
};

struct Series {
  std::string mode;
  const StoredRun* baseline = nullptr;
  std::vector<const StoredRun*> runs;
  std::vector<Json> comparisons;  // of those with the baseline

  std::string name() const {
    return fmt::format("{}, batch {}{}", mode, baseline->batch, mode == "weak" ? " a rank" : "");
  }
};

// Doubling up to the devices there are, and at least to 4.
std::vector<int> default_ranks(int devices) {
  std::vector<int> ranks{2, 4};
  while (ranks.back() < devices) ranks.push_back(std::min(2 * ranks.back(), devices));
  return ranks;
}

Series measure_series(Sweep& sweep, const ScaleOptions& options, const std::string& mode, int batch,
                      std::vector<std::string>& notes) {
  Series series{mode, &sweep.run(1, batch)};
  for (const int ranks : options.ranks) {
    if (ranks == 1) continue;
    if (mode == "strong" && ranks > filled_batch(*series.baseline)) {
      notes.push_back(fmt::format("Strong scaling of batch {} stops before {} ranks, where some would have no sample.",
                                  batch, ranks));
      break;
    }
    const Index size = mode == "weak" ? Index{batch} * ranks : batch;
    if (size > kMostBatch)
      throw InputError(fmt::format("{} ranks at {} samples each are too large a batch", ranks, batch));
    const bool rehearsed = !options.real && ranks > sweep.devices();
    const StoredRun& run =
        sweep.run(ranks, static_cast<int>(size), rehearsed ? std::optional(options.link) : std::nullopt);
    if (mode == "weak" && run.tokens_per_step < kLeastGrowth * ranks * series.baseline->tokens_per_step) {
      notes.push_back(fmt::format("Weak scaling of batch {} stops before {} ranks, as the data has too few samples.",
                                  batch, ranks));
      break;
    }
    series.runs.push_back(&run);
    series.comparisons.push_back(compare_runs(*series.baseline, *series.runs.back()));
  }
  return series;
}

std::string series_text(const Series& series) {
  constexpr const char* kRow = "{:>5}{:>8}{:>11}{:>10}{:>12}  {:<10}{}\n";
  std::string text = fmt::format("\nScaling: {}\n", series.name()) +
                     fmt::format(kRow, "ranks", "batch", "step", "speed-up", "efficiency", "", "largest loss");
  text += fmt::format(kRow, 1, series.baseline->batch, format_ms(series.baseline->step_ms), "1.00x", "100%", "measured",
                      "");
  for (std::size_t i = 0; i < series.runs.size(); ++i) {
    const StoredRun& run = *series.runs[i];
    const double speedup = series.comparisons[i].at("speedup");
    const Json& loss = series.comparisons[i].at("losses").front();
    text += fmt::format(kRow, run.ranks, run.batch, format_ms(run.step_ms), fmt::format("{:.2f}x", speedup),
                        format_share(speedup, run.ranks), run.rehearsed ? "modelled" : "measured",
                        loss.at("ms") > run.step_ms / 50
                            ? fmt::format("{}, {}", loss.at("cause").get<std::string>(), format_ms(loss.at("ms")))
                            : "");
  }
  return text;
}

Json series_json(const Series& series) {
  const auto point = [](const StoredRun& run, const Json& comparison) {
    const double speedup = comparison.is_null() ? 1 : comparison.at("speedup").get<double>();
    return Json{{"ranks", run.ranks},
                {"batch", run.batch},
                {"step_ms", run.step_ms},
                {"speedup", speedup},
                {"efficiency", speedup / run.ranks},
                {"modelled", run.rehearsed},
                {"run", run.folder.string()},
                {"comparison", comparison}};
  };
  Json points = Json::array({point(*series.baseline, Json())});
  for (std::size_t i = 0; i < series.runs.size(); ++i) points.push_back(point(*series.runs[i], series.comparisons[i]));
  return {{"mode", series.mode}, {"batch", series.baseline->batch}, {"points", points}};
}

// Rehearsed points carry on from the last measured one, dashed.
void add_lines(Chart& chart, const Series& series) {
  ChartSeries measured{.name = series.name(), .points = {{1, 1}}};
  ChartSeries modelled{.name = series.name(), .modelled = true};
  for (std::size_t i = 0; i < series.runs.size(); ++i) {
    (series.runs[i]->rehearsed ? modelled : measured)
        .points.emplace_back(series.runs[i]->ranks, series.comparisons[i].at("speedup"));
  }
  modelled.points.insert(modelled.points.begin(), measured.points.back());
  for (const ChartSeries* line : {&measured, &modelled}) {
    if (line->points.size() > 1) chart.series.push_back(*line);
  }
}

std::string verdict_of(const std::vector<Series>& all) {
  for (const Series& series : all) {
    if (series.runs.empty()) continue;
    return series.comparisons.front().at("verdict").get<std::string>() +
           (series.mode == "weak" ? " The batch grew with the ranks." : "");
  }
  return "Only one rank was run.";
}

ReportPage page_of(const std::vector<Series>& all, const Sweep& sweep, const std::vector<std::string>& notes) {
  ReportPage page{.title = "Scaling of " + command_line(sweep.job()), .verdict = verdict_of(all), .paragraphs = notes};
  Chart chart{.title = "Speed-up in tokens a second",
              .x_label = "ranks",
              .y_label = "times one rank",
              .log_x = true,
              .log_y = true};
  double most_ranks = 1;
  const auto add_run = [&](const StoredRun& run) {
    if (std::ranges::count(page.runs, run.name, &ReportedRun::name) == 0) page.runs.push_back(run);
    most_ranks = std::max<double>(most_ranks, run.ranks);
  };
  for (const Series& series : all) {
    add_lines(chart, series);
    add_run(*series.baseline);
    for (const StoredRun* run : series.runs) add_run(*run);
    page.comparisons.insert(page.comparisons.end(), series.comparisons.begin(), series.comparisons.end());
  }
  chart.series.push_back({.name = "ideal", .points = {{1, 1}, {most_ranks, most_ranks}}, .reference = true});
  page.charts = {chart};
  return page;
}

void scale(ScaleOptions options) {
  Sweep sweep(options.sweep, "scale");
  if (options.ranks.empty()) options.ranks = default_ranks(sweep.devices());
  if (options.batches.empty()) options.batches = {sweep.run(1).batch};
  std::vector<std::string> notes = sweep.notes();
  std::vector<Series> all;
  for (const int batch : options.batches) {
    for (const std::string& mode : options.modes) all.push_back(measure_series(sweep, options, mode, batch, notes));
  }
  if (!options.real && options.ranks.back() > sweep.devices()) {
    notes.push_back(
        fmt::format("This machine has {} for {}. More are rehearsed: the busiest rank's compute is real, and the link, "
                    "{}, is modelled.",
                    sweep.run(1).on_gpu ? "GPUs" : "cores", counted(sweep.devices(), "rank"), options.link));
  }
  if (!sweep.run(1).on_gpu)
    notes.emplace_back("These are CPU ranks. GPUs compute far faster beside their link, so they scale differently.");

  const std::filesystem::path report = sweep.folder() / "report.html";
  write_file_atomically(report, render_report(page_of(all, sweep, notes)));
  Json json{{"verdict", verdict_of(all)},
            {"command", command_line(sweep.job())},
            {"series", Json::array()},
            {"notes", notes},
            {"report", report.string()}};
  std::string text;
  for (const Series& series : all) {
    json["series"].push_back(series_json(series));
    text += series_text(series);
  }
  write_file_atomically(sweep.folder() / "scale.json", json_text(json));
  text += "\n" + labelled("", verdict_of(all));
  for (const std::string& note : notes) text += labelled("Note  ", note);
  print_now(options.sweep.json ? json_text(json) : fmt::format("{}The report is {}\n", text, report.string()));
}

}  // namespace

void run_scale(const World& world, const Arguments& arguments) {
  ScaleOptions options;
  Flags flags("lockstep scale [TRAINER|RUN]",
              "Runs a job on more and more ranks, and says what each count loses against the ideal.",
              "The job is train_lstm, another trainer, or the one that made RUN. Other flags go to it.\n"
              "  lockstep scale --batches 64,256\n  lockstep scale train_conv --ranks 2,4 --mode weak");
  add_list_flag(flags, "--ranks", options.ranks, 1, kMostRanks,
                "Beside one rank (2, 4 and on up to the GPUs or cores there are)");
  add_list_flag(flags, "--batches", options.batches, 1, kMostBatch, "On one rank (the job's own)");
  flags.choice("--mode", options.modes, {{"both", {"strong", "weak"}}, {"strong", {"strong"}}, {"weak", {"weak"}}},
               "strong keeps the batch; weak grows it with the ranks (both)");
  flags.add("--link", "SPEC", "For ranks beyond this machine's devices, which are rehearsed (pcie4x16)",
            [&](const std::string& text) { options.link = parse_link(text).name; });
  flags.toggle(
      "--real", [&] { options.real = true; }, "Rehearse nothing, as when mpirun has several nodes");
  add_sweep_flags(flags, options.sweep);
  if (flags.parse(world, arguments)) world.agree([&] { scale(options); });
}

}  // namespace lockstep::diagnose
