// explain, compare and report, which all begin with runs that are stored.
#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/flags.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/comparison_output.hpp"
#include "apps/diagnose/launch.hpp"
#include "apps/diagnose/run_output.hpp"
#include "apps/diagnose/verification.hpp"
#include "engine/io/files.hpp"
#include "engine/io/plural.hpp"
#include "engine/kineto/traced_run.hpp"
#include "engine/report/page.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {
namespace {

namespace fs = std::filesystem;

bool is_trace_file(const std::string& path) {
  std::error_code unreadable;
  return !fs::is_directory(path, unreadable) && kineto::names_traces(path);
}

// Trace files are the ranks of one job, unless two runs are needed. Where names are the same, the path tells them
// apart.
std::vector<RunRecord> read_runs(const Arguments& paths, std::size_t least, std::size_t most, const char* usage) {
  for (const std::string& path : paths) {
    if (path.starts_with("-")) throw InputError(fmt::format("unknown argument {}; see --help", path));
  }
  if (least == 1 && !paths.empty() && std::ranges::all_of(paths, is_trace_file))
    return {kineto::read_traced_run({paths.begin(), paths.end()})};
  if (paths.size() < least || paths.size() > most) {
    throw InputError(fmt::format("{} given; use: lockstep {}", counted(paths.size(), "run"), usage));
  }
  std::vector<RunRecord> runs(paths.size());
  std::ranges::transform(paths, runs.begin(), [](const std::string& path) {
    return kineto::names_traces(path) ? kineto::read_traced_run({path}) : read_summary(path, kFlagSpelling);
  });
  const auto shares_its_name = [&](const RunRecord& run) {
    return std::ranges::count(runs, run.name, &RunRecord::name) > 1;
  };
  if (std::ranges::any_of(runs, shares_its_name)) {
    for (std::size_t i = 0; i < runs.size(); ++i) runs[i].name = paths[i];
  }
  return runs;
}

// A report replaces only a report.
void write_report(const fs::path& path, ReportPage page) {
  if (fs::exists(path) && path.extension() != ".html" && path.extension() != ".htm") {
    throw InputError(fmt::format("{} exists and is no .html file; choose another --out", path.string()));
  }
  for (RunRecord& run : page.runs) {
    if (!run.profile.trace) read_history(run);
  }
  try {
    write_file_atomically(path, render_report(std::move(page), kFlagSpelling));
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("cannot write {}: {}; choose another --out", path.string(), error.code().message()));
  }
}

int ranks_of(const RunRecord& run) { return run.setup.ranks; }

// Each run is compared with the one with the fewest ranks.
ReportPage page_of(const std::vector<RunRecord>& runs) {
  ReportPage page{.title = runs.size() > 2 ? counted(runs.size(), "run") : runs.front().name, .runs = runs};
  if (runs.size() == 2) page.title += " and " + runs.back().name;
  const RunRecord& baseline = *std::ranges::min_element(runs, {}, ranks_of);
  ChartSeries measured{.name = "measured", .points = {{baseline.setup.ranks, 1}}};
  ChartSeries rehearsed{.name = "rehearsed", .points = measured.points, .modelled = true};
  ChartSeries ideal{.name = "ideal", .points = measured.points, .reference = true};
  for (const RunRecord& run : runs) {
    if (!run.timed()) page.paragraphs.push_back(fmt::format("{} timed no step, so it is not compared.", run.name));
    if (&run == &baseline || !run.timed() || !baseline.timed()) continue;
    const Comparison& comparison = page.comparisons.emplace_back(compare_runs(baseline, run));
    if (run.setup.ranks == baseline.setup.ranks) continue;
    (comparison.modelled ? rehearsed : measured).points.emplace_back(run.setup.ranks, comparison.speedup);
    ideal.points.emplace_back(run.setup.ranks, comparison.ideal_speedup);
  }
  if (ideal.points.size() < 3) return page;
  Chart& chart =
      page.charts.emplace_back(Chart{.title = "Scaling", .x_label = "ranks", .y_label = "speed-up", .log_x = true});
  for (ChartSeries* series : {&measured, &rehearsed, &ideal}) {
    std::ranges::sort(series->points);
    if (series->points.size() > 1) chart.series.push_back(*series);
  }
  return page;
}

}  // namespace

void run_explain(const World& world, const Arguments& arguments) {
  Arguments paths;
  bool json = false;
  bool verify = false;
  VerifyOptions options;
  Flags flags("lockstep explain RUN", "Says where a run's time went, why, and what would help.",
              "RUN is a run's folder or its summary.json, or PyTorch's profiler traces: files, or a folder with one a "
              "rank.\n  lockstep explain runs/20260101-120000 --verify\n  lockstep explain traces/");
  flags.pass_on(paths);
  flags.toggle("--verify", verify, true,
               "Run each finding's advice, and compare the predicted step with the measured one");
  flags.integer("--steps", options.steps, 2, 1'000'000'000, "Steps of each such run (as many as take 5 seconds)");
  flags.path("--program", options.program, "FILE", "The trainer to run, if it is not one of Lockstep's");
  flags.path("--out", options.out, "DIR", "Where those runs go (a new folder under runs/)");
  flags.toggle("--json", json, true, "Print one JSON document");
  if (!flags.parse(world, arguments)) return;
  world.agree([&] {
    if (!verify && (options.steps || options.program || options.out))
      throw InputError("--steps, --program and --out need --verify");
    const RunRecord run = read_runs(paths, 1, 1, "explain RUN").front();
    if (!world.is_root()) return;
    if (verify && run.profile.trace)
      throw InputError("--verify cannot change a PyTorch script; follow the advice, record again, and compare the two");
    if (!json) print_verbatim(explanation_text(run));
    Json document = explanation_json(run);
    const Verification verification = verify ? verify_advice(run, options) : Verification();
    if (verify) document["verification"] = verification.json;
    print_verbatim(json ? json_text(document) : verification.text);
  });
}

bool explain_traces_alone(const Arguments& arguments) {
  Arguments paths = arguments;
  const bool json = std::erase(paths, "--json") > 0;
  const bool of_traces =
      paths.size() == 1 ? kineto::names_traces(paths.front()) : std::ranges::all_of(paths, is_trace_file);
  if (paths.empty() || !of_traces || has_launcher()) return false;
  const RunRecord run = kineto::read_traced_run({paths.begin(), paths.end()});
  print_verbatim(json ? json_text(explanation_json(run)) : explanation_text(run));
  return true;
}

void run_compare(const World& world, const Arguments& arguments) {
  Arguments paths;
  bool json = false;
  std::optional<fs::path> out;
  Flags flags("lockstep compare RUN RUN",
              "Says why one run is not as fast as the other suggests: the ideal step, then each loss.",
              "The run with fewer ranks is the baseline; if they have as many, the first. A RUN may be a PyTorch "
              "trace, or a folder of them.");
  flags.pass_on(paths);
  flags.path("--out", out, "FILE", "Also write the comparison as an .html page");
  flags.toggle("--json", json, true, "Print one JSON document");
  if (!flags.parse(world, arguments)) return;
  world.agree([&] {
    std::vector<RunRecord> runs = read_runs(paths, 2, 2, "compare RUN RUN");
    std::ranges::stable_sort(runs, {}, ranks_of);
    const Comparison comparison = compare_runs(runs.front(), runs.back());
    if (!world.is_root()) return;
    if (out) write_report(*out, page_of(runs));
    print_verbatim(json ? json_text(comparison_json(comparison)) : comparison_text(comparison));
  });
}

void run_report(const World& world, const Arguments& arguments) {
  constexpr std::size_t kMostRuns = 256;
  Arguments paths;
  bool json = false;
  std::optional<fs::path> out;
  Flags flags("lockstep report RUN...", "Draws one run, or compares several, on a page that needs no network.",
              "Several runs are each compared with the one with the fewest ranks. A RUN may be a folder of PyTorch "
              "traces; trace files are taken for the ranks of one job.");
  flags.pass_on(paths);
  flags.path("--out", out, "FILE", "The page (report.html in the run's folder; for several runs, here)");
  flags.toggle("--json", json, true, "Print the page's path and the comparisons as JSON");
  if (!flags.parse(world, arguments)) return;
  world.agree([&] {
    const std::vector<RunRecord> runs = read_runs(paths, 1, kMostRuns, "report RUN...");
    if (!world.is_root()) return;
    const fs::path path = out.value_or(runs.size() == 1 ? runs.front().folder / "report.html" : "report.html");
    const ReportPage page = page_of(runs);
    write_report(path, page);
    print_verbatim(json ? json_text({{"report", path.string()},
                                     {"comparisons", json_list(page.comparisons, comparison_json)},
                                     {"notes", page.paragraphs}})
                        : fmt::format("Wrote {}\n", path.string()));
  });
}

}  // namespace lockstep::diagnose
