#include "apps/diagnose/verification.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "apps/cli/explanation.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/diagnose/launch.hpp"
#include "apps/diagnose/stored_flags.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/io/units.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {
namespace {

// More steps do not change the step, so there is nothing to check about start-up.
bool can_be_tried(const Finding& finding) {
  return finding.cause != cause::kStartupDominated && !(finding.changes.empty() && finding.launcher_changes.empty());
}

Launch repeat_of(const RunRecord& run, const VerifyOptions& options) {
  constexpr double kTimedMs = 5000;
  constexpr double kLeastSteps = 6;
  constexpr int kRanksAnyMachineTakes = 64;
  Launch launch = launch_of(run, options.program);
  if (run.setup.gpu_parts) {
    throw InputError(
        fmt::format("{} ran on parts of one GPU, and would not be comparable on a whole one; give its "
                    "command and the advised flags to `lockstep split`, and compare the two runs",
                    run.name));
  }
  if (launch.ranks > std::max<Index>(kRanksAnyMachineTakes, std::thread::hardware_concurrency()) &&
      std::getenv("LOCKSTEP_MPIRUN") == nullptr) {
    throw InputError(fmt::format("{} had {} ranks, too many for this machine; say in LOCKSTEP_MPIRUN how to start them",
                                 run.name, launch.ranks));
  }
  const double fitting =
      std::min({std::max(kTimedMs / run.step_ms(), kLeastSteps), static_cast<double>(run.result.steps), 1e9});
  launch.flags.insert(launch.flags.end(), {"--steps", std::to_string(options.steps.value_or(std::llround(fitting)))});
  return launch;
}

Launch following(const Finding& finding, Launch launch) try {
  const std::vector<SettingChange>& wanted = finding.launcher_changes;
  if (const std::optional<int> ranks = wanted.size() == 1 && wanted[0].setting == setting::kRanks
                                           ? parse_number<int>(wanted[0].value)
                                           : std::nullopt) {
    launch.ranks = std::clamp(*ranks, 1, launch.ranks);
  } else if (wanted == std::vector<SettingChange>{{setting::kBindTo, "none"}}) {
    launch.launcher_flags = kFlagSpelling.arguments(wanted);
  } else if (!wanted.empty()) {
    throw InputError(fmt::format("advice may not give mpirun \"{}\"", fmt::join(kFlagSpelling.arguments(wanted), " ")));
  }
  const Arguments advised = flags_to_try(kFlagSpelling.arguments(finding.changes));
  launch.flags.insert(launch.flags.end(), advised.begin(), advised.end());
  return launch;
} catch (const InputError& error) {
  throw InputError(
      fmt::format("the finding {} cannot be tried: {}; correct the run's summary.json", finding.cause, error.what()));
}

}  // namespace

Verification verify_advice(const RunRecord& run, const VerifyOptions& options) {
  constexpr double kDrift = 0.1;
  Json verification{{"step_ms", run.step_ms()},
                    {"repeated_step_ms", nullptr},
                    {"modelled", run.rehearsed()},
                    {"checks", Json::array()},
                    {"notes", Json::array()}};
  if (std::ranges::none_of(run.diagnosis.findings, can_be_tried))
    return {verification, "\nThere is nothing to verify: no finding has flags to try.\n"};
  require_no_launcher("explain --verify");
  require_timed_steps(run);
  const Launch as_it_was = repeat_of(run, options);
  Launch with_all = as_it_was;  // building it checks every finding before anything is run
  for (const Finding& finding : run.diagnosis.findings) {
    if (can_be_tried(finding)) with_all = following(finding, with_all);
  }
  const std::filesystem::path folder = create_folder_for_runs(options.out, "verify");
  verification["folder"] = folder.string();

  const RunRecord repeated = run_trainer(as_it_was, folder / "as-it-was");
  const double repeated_ms = repeated.step_ms();
  verification["repeated_step_ms"] = repeated_ms;
  const bool recurs = repeated.finding(std::ranges::find_if(run.diagnosis.findings, can_be_tried)->cause) != nullptr;
  std::vector<std::string> notes;
  if (!recurs) {
    notes.emplace_back(
        "Run again unchanged, the job did not have the same finding: the machine, or the way the ranks were started, "
        "is not as it was. Gains are counted from the stored run, and may have other causes than the advice.");
  } else if (std::abs(repeated_ms - run.step_ms()) > kDrift * run.step_ms()) {
    notes.emplace_back("The machine's speed is not what it was, so compare the gains rather than the steps.");
  }
  verification["notes"] = notes;
  const double before_ms = recurs ? repeated_ms : run.step_ms();

  report::Table table{
      .title = fmt::format("The advice was tried{}. Unchanged, the step took {} then and {} now.",
                           run.rehearsed() ? " in rehearsal" : "", format_ms(run.step_ms()), format_ms(repeated_ms)),
      .headings = {"cause", "predicted step", "measured step", "predicted gain", "measured gain", "speed-up",
                   "findings left"}};
  std::string command;
  // A larger batch makes the step longer, so gains are in the time that the stored run's batch of samples takes.
  const auto check = [&](const std::string& cause, const Launch& launch, std::optional<double> predicted_ms,
                         double predicted_work) {
    const RunRecord advised = run_trainer(launch, folder / std::to_string(table.rows.size() + 1));
    require_timed_steps(advised);
    const double work =
        advised.profile.batch == repeated.profile.batch ? 1 : advised.profile.tokens / repeated.profile.tokens;
    if (work != 1) table.caption = "With a larger batch, gains are in the time that as many samples take as before.";
    const std::optional<double> predicted_gain_ms =
        predicted_ms ? std::optional(run.step_ms() - *predicted_ms / predicted_work) : std::nullopt;
    const double gain_ms = before_ms - advised.step_ms() / work;
    const double speedup = work * before_ms / advised.step_ms();
    const auto left = json_list(advised.diagnosis.findings, [](const Finding& finding) { return finding.cause; });
    command = command_line(launch);
    verification["checks"].push_back({{"cause", cause},
                                      {"command", command},
                                      {"predicted_step_ms", json_or_null(predicted_ms)},
                                      {"measured_step_ms", advised.step_ms()},
                                      {"predicted_gain_ms", json_or_null(predicted_gain_ms)},
                                      {"measured_gain_ms", gain_ms},
                                      {"speedup", speedup},
                                      {"findings_left", left}});
    const auto cell = [](std::optional<double> ms) { return ms ? format_ms(*ms) : "-"; };
    table.rows.push_back(
        {{cause, cell(predicted_ms), cell(advised.step_ms()), cell(predicted_gain_ms), cell(gain_ms),
          fmt::format("{:.2f}x", speedup), left.empty() ? "none" : fmt::to_string(fmt::join(left, ", "))}});
  };
  for (const Finding& finding : run.diagnosis.findings) {
    if (can_be_tried(finding))
      check(finding.cause, following(finding, as_it_was), finding.predicted_step_ms, run.work_after(finding));
  }
  if (table.rows.size() > 1) check("all together", with_all, std::nullopt, 1);
  return {verification, table_text(table) + labelled("Note  ", notes) +
                            fmt::format("\nLast tried: {}\nThe runs are in {}\n", command, folder.string())};
}

}  // namespace lockstep::diagnose
