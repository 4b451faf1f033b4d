#include "apps/diagnose/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "apps/cli/settings.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/diagnose/stored_flags.hpp"
#include "engine/io/files.hpp"
#include "engine/io/units.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {
namespace {

constexpr const char* kFirstName = "1-rank";

// Drops each use of a flag that takes a value.
void erase_flag(Arguments& flags, const std::string& name) {
  std::erase_if(flags, [&](const std::string& word) { return word.starts_with(name + "="); });
  for (auto word = flags.begin(); (word = std::find(word, flags.end(), name)) != flags.end();) {
    word = flags.erase(word, word + std::min<std::ptrdiff_t>(2, flags.end() - word));
  }
}

}  // namespace

void add_sweep_flags(Flags& flags, SweepOptions& options) {
  flags.pass_on(options.job);
  flags.integer("--steps", options.steps, 2, 1'000'000'000, "Steps of each run (as many as take a second on one rank)");
  flags.path("--out", options.out, "DIR", "Where the runs and report.html go (a new folder under runs/)");
  flags.toggle("--json", options.json, true, "Print one JSON document");
}

void add_list_flag(Flags& flags, const std::string& name, std::vector<int>& target, int least, int most,
                   const std::string& help) {
  flags.add(name, "N,N,...", help, [=, &target](const std::string& text) {
    std::set<int> numbers;
    std::istringstream items(text + ",");
    for (std::string item; std::getline(items, item, ',');)
      numbers.insert(static_cast<int>(Flags::parse_integer(name, item, least, most)));
    target.assign(numbers.begin(), numbers.end());
  });
}

Chart speedup_chart(const std::string& title, std::vector<ChartSeries> lines) {
  double most_ranks = 1;
  for (const ChartSeries& line : lines) most_ranks = std::max(most_ranks, line.points.back().first);
  lines.push_back({.name = "ideal", .points = {{1, 1}, {most_ranks, most_ranks}}, .reference = true});
  return {.title = title,
          .x_label = "ranks",
          .y_label = "times one rank",
          .log_x = true,
          .log_y = true,
          .series = std::move(lines)};
}

Launch rehearsal_of(Launch launch, int ranks, const Link& link) {
  launch.flags.insert(launch.flags.end(), {"--rehearse", std::to_string(ranks), "--link", link.name});
  if (link.network_cards > 1) launch.flags.insert(launch.flags.end(), {"--nics", std::to_string(link.network_cards)});
  return launch;
}

void publish_in(const std::filesystem::path& folder, const std::string& command, ReportPage page, Json json,
                const std::optional<std::string>& text) {
  const std::filesystem::path report = folder / "report.html";
  write_file_atomically(report, render_report(std::move(page), kFlagSpelling));
  json["report"] = report.string();
  write_file_atomically(folder / (command + ".json"), json_text(json));
  print_now(text ? fmt::format("{}The report is {}\n", *text, report.string()) : json_text(json));
}

Sweep::Sweep(const SweepOptions& options, const std::string& command)
    : command_(command), steps_(options.steps), quiet_(options.json) {
  require_no_launcher(command);
  choose_job(options.job);
  hold_lengths_fixed();
  // Otherwise one rank would take all the cores, and a second could add nothing.
  if (!flag("--threads") && (count_gpus().count == 0 || flag("--device") == "cpu"))
    job_.flags.insert(job_.flags.end(), {"--threads", "1"});
  folder_ = create_folder_for_runs(options.out, command);
  if (!quiet_) print_now(fmt::format("Running {}\n", command_line(job_)));
  try {
    choose_steps();
  } catch (const InputError&) {
    std::error_code not_empty;
    std::filesystem::remove(folder_, not_empty);
    throw;
  }
}

void Sweep::choose_job(const Arguments& words) {
  const bool named = !words.empty() && !words.front().starts_with("-");
  const Arguments given = with_flags_of_config({words.begin() + (named ? 1 : 0), words.end()});
  for (const auto& [name, value] : spelled_flags(given)) {
    if (name == "--rehearse" || name == "--resume" || name == "--epochs" || name == "--errors" ||
        name == "--overwrite") {
      throw InputError(fmt::format("{} cannot be used in a sweep; see --help", name));
    }
  }
  std::error_code absent;
  if (named && (find_trainer(words.front()) != nullptr ||
                (std::filesystem::is_regular_file(words.front(), absent) && !words.front().ends_with(".json")))) {
    job_.program = words.front();
  } else if (named) {
    origin_ = read_summary(words.front(), kFlagSpelling);
    if (find_trainer(origin_->setup.program) == nullptr) {
      throw InputError(
          fmt::format("{} was made by {}, which is not one of Lockstep's trainers; give its path and flags instead",
                      origin_->name, origin_->setup.program));
    }
    job_ = launch_of(*origin_);
    job_.ranks = 1;
    for (const char* name : {"--rehearse", "--link", "--nics"}) erase_flag(job_.flags, name);
  }
  job_.flags.insert(job_.flags.end(), given.begin(), given.end());
  for (const char* name : {"--slow-rank", "--slow-loader"}) {
    if (flag(name).value_or("").find(':') == std::string::npos) continue;
    erase_flag(job_.flags, name);
    notes_.push_back(fmt::format("{} is left out, as it names a rank that not every run has.", name));
  }
}

// With `ramp`, twice the batch has sequences twice as long, and so four times the work.
void Sweep::hold_lengths_fixed() {
  if (flag("--train") || job_.program != model_kind("lstm").trainer || flag("--lengths").value_or("ramp") != "ramp")
    return;
  if (origin_ || flag("--lengths"))
    notes_.emplace_back("The lengths are mixed, not ramp, whose sequences grow with the batch.");
  erase_flag(job_.flags, "--lengths");
  job_.flags.insert(job_.flags.end(), {"--lengths", "mixed"});
}

// A few steps show how long one takes.
void Sweep::choose_steps() {
  constexpr Index kFewSteps = 4;
  constexpr double kTimedMs = 1000;
  constexpr double kMostSteps = 20'000;
  const bool probing = !steps_;
  steps_ = steps_.value_or(kFewSteps);
  RunRecord first = measure(job_, kFirstName);
  if (const auto wanted = static_cast<Index>(std::min(kTimedMs / first.step_ms(), kMostSteps)); probing && wanted > 1) {
    steps_ = wanted + std::min<Index>(wanted + 1, 10);  // with the warm-up
    std::filesystem::remove_all(folder_ / kFirstName);
    first = measure(job_, kFirstName);
  }
  if (!quiet_) print_now(fmt::format("  {:<34}{:>10}\n", first.name, format_ms(first.step_ms())));
  runs_.push_back(std::move(first));
}

RunRecord Sweep::measure(Launch launch, const std::string& name) const {
  launch.flags.insert(launch.flags.end(), {"--steps", std::to_string(steps_.value_or(0))});
  RunRecord run = run_trainer(launch, folder_ / name);
  require_timed_steps(run);
  return run;
}

const RunRecord& Sweep::measure_once(Launch launch, int batch, std::string name) {
  launch.flags.insert(launch.flags.end(), {"--batch", std::to_string(batch)});
  const RunRecord*& done = by_command_[command_line(launch)];
  if (done != nullptr) return *done;
  if (std::filesystem::exists(folder_ / name)) name += fmt::format("-{}", runs_.size());
  const RunRecord& run = runs_.emplace_back(measure(launch, name));
  if (!quiet_) print_now(fmt::format("  {:<34}{:>10}\n", name, format_ms(run.step_ms())));
  done = &run;
  return run;
}

const RunRecord& Sweep::run(int ranks, int batch, const std::optional<Link>& link) {
  if (ranks == 1 && batch == alone().profile.batch) return alone();
  Launch launch = link ? rehearsal_of(job_, ranks, *link) : job_;
  launch.ranks = link ? 1 : ranks;
  return measure_once(
      launch, batch,
      fmt::format("{}-rank{}-batch-{}{}", ranks, ranks == 1 ? "" : "s", batch, link ? "-rehearsed" : ""));
}

const RunRecord& Sweep::rehearse_powersgd(int batch) {
  Launch launch = rehearsal_of(job_, 2, parse_link("free"));
  launch.flags.insert(launch.flags.end(), {"--exchange", "powersgd"});
  return measure_once(launch, batch, fmt::format("2-ranks-batch-{}-powersgd", batch));
}

void Sweep::publish(ReportPage page, Json json, const std::string& text) const {
  publish_in(folder_, command_, std::move(page), std::move(json), quiet_ ? std::nullopt : std::optional(text));
}

int Sweep::devices() const {
  const MachineProfile& machine = alone().profile.ranks.front().machine;
  return alone().on_gpu() ? count_gpus().count : std::max(1, machine.machine_cores / std::max(1, machine.threads));
}

std::optional<std::string> Sweep::flag(const std::string& name) const {
  std::optional<std::string> last;
  for (const auto& [each, value] : spelled_flags(job_.flags)) {
    if (each == name) last = value;
  }
  return last;
}

}  // namespace lockstep::diagnose
