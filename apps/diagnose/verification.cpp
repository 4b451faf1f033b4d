#include "apps/diagnose/verification.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "apps/cli/explanation.hpp"
#include "apps/diagnose/launch.hpp"
#include "apps/diagnose/stored_flags.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/io/units.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {
namespace {

// More steps do not change the step, so there is nothing to check about start-up.
bool can_be_tried(const StoredFinding& finding) {
  return finding.cause != "startup-dominated" && !(finding.flags.empty() && finding.launcher_flags.empty());
}

Launch repeat_of(const StoredRun& run, const VerifyOptions& options) {
  constexpr double kTimedMs = 5000;
  constexpr double kLeastSteps = 6;
  constexpr int kRanksAnyMachineTakes = 64;
  Launch launch = launch_of(run, options.program);
  if (launch.ranks > std::max<Index>(kRanksAnyMachineTakes, std::thread::hardware_concurrency()) &&
      std::getenv("LOCKSTEP_MPIRUN") == nullptr) {
    throw InputError(fmt::format("{} had {} ranks, too many for this machine; say in LOCKSTEP_MPIRUN how to start them",
                                 run.name, launch.ranks));
  }
  const double fitting = std::min({std::max(kTimedMs / run.step_ms, kLeastSteps), run.steps, 1e9});
  launch.flags.insert(launch.flags.end(), {"--steps", std::to_string(options.steps.value_or(std::llround(fitting)))});
  return launch;
}

Launch following(const StoredFinding& finding, Launch launch) try {
  const Arguments& wanted = finding.launcher_flags;
  if (const std::optional<int> ranks =
          wanted.size() == 2 && wanted[0] == "-np" ? parse_number<int>(wanted[1]) : std::nullopt) {
    launch.ranks = std::clamp(*ranks, 1, launch.ranks);
  } else if (wanted == Arguments{"--bind-to", "none"}) {
    launch.launcher_flags = wanted;
  } else if (!wanted.empty()) {
    throw InputError(fmt::format("advice may not give mpirun \"{}\"", fmt::join(wanted, " ")));
  }
  const Arguments advised = flags_to_try(finding.flags);
  launch.flags.insert(launch.flags.end(), advised.begin(), advised.end());
  return launch;
} catch (const InputError& error) {
  throw InputError(
      fmt::format("the finding {} cannot be tried: {}; correct the run's summary.json", finding.cause, error.what()));
}

}  // namespace

Json verify_advice(const StoredRun& run, const VerifyOptions& options) {
  constexpr double kDrift = 0.1;
  Json verification{{"step_ms", run.step_ms},
                    {"repeated_step_ms", nullptr},
                    {"modelled", run.rehearsed},
                    {"checks", Json::array()},
                    {"notes", Json::array()}};
  if (std::ranges::none_of(run.findings, can_be_tried)) return verification;
  require_no_launcher("explain --verify");
  require_timed_steps(run);
  const Launch as_it_was = repeat_of(run, options);
  Launch with_all = as_it_was;  // building it checks every finding before anything is run
  for (const StoredFinding& finding : run.findings) {
    if (can_be_tried(finding)) with_all = following(finding, with_all);
  }
  const std::filesystem::path folder = create_folder_for_runs(options.out, "verify");
  verification["folder"] = folder.string();

  const StoredRun repeated = run_trainer(as_it_was, folder / "as-it-was");
  const double repeated_ms = repeated.step_ms;
  verification["repeated_step_ms"] = repeated_ms;
  const bool recurs = repeated.finding(std::ranges::find_if(run.findings, can_be_tried)->cause) != nullptr;
  if (!recurs) {
    verification["notes"].push_back(
        "Run again unchanged, the job did not have the same finding: the machine, or the way the ranks were started, "
        "is not as it was. Gains are counted from the stored run, and not all of them need be the advice's.");
  } else if (std::abs(repeated_ms - run.step_ms) > kDrift * run.step_ms) {
    verification["notes"].push_back(
        "The machine's speed is not what it was, so compare the gains rather than the steps.");
  }
  const double before_ms = recurs ? repeated_ms : run.step_ms;

  const auto check = [&](const std::string& cause, const Launch& launch, std::optional<double> predicted_ms) {
    const StoredRun advised = run_trainer(launch, folder / std::to_string(verification["checks"].size() + 1));
    Json left = Json::array();
    for (const StoredFinding& finding : advised.findings) left.push_back(finding.cause);
    verification["checks"].push_back({{"cause", cause},
                                      {"command", command_line(launch)},
                                      {"predicted_step_ms", predicted_ms ? Json(*predicted_ms) : Json()},
                                      {"measured_step_ms", advised.step_ms},
                                      {"predicted_gain_ms", predicted_ms ? Json(run.step_ms - *predicted_ms) : Json()},
                                      {"measured_gain_ms", before_ms - advised.step_ms},
                                      {"findings_left", left}});
  };
  for (const StoredFinding& finding : run.findings) {
    if (can_be_tried(finding)) check(finding.cause, following(finding, as_it_was), finding.predicted_step_ms);
  }
  if (verification["checks"].size() > 1) check("all together", with_all, std::nullopt);
  return verification;
}

std::string verification_text(const Json& verification) {
  if (verification.at("checks").empty()) return "\nThere is nothing to verify: no finding has flags to try.\n";
  const auto cell = [](const Json& ms) { return ms.is_null() ? "-" : format_ms(ms); };
  std::string text = fmt::format("\nThe advice, tried{}. Unchanged, the step took {} then and {} now.\n",
                                 verification.at("modelled") ? " in rehearsal" : "", cell(verification.at("step_ms")),
                                 cell(verification.at("repeated_step_ms")));
  constexpr const char* kRow = "{:<18}{:>16}{:>15}{:>17}{:>15}   {}\n";
  text +=
      fmt::format(kRow, "cause", "predicted step", "measured step", "predicted gain", "measured gain", "findings left");
  for (const Json& check : verification.at("checks")) {
    const std::vector<std::string> left = check.at("findings_left");
    text +=
        fmt::format(kRow, check.at("cause").get<std::string>(), cell(check.at("predicted_step_ms")),
                    cell(check.at("measured_step_ms")), cell(check.at("predicted_gain_ms")),
                    cell(check.at("measured_gain_ms")), left.empty() ? "none" : fmt::to_string(fmt::join(left, ", ")));
  }
  for (const Json& note : verification.at("notes")) text += labelled("Note  ", note);
  return text + fmt::format("\nLast tried: {}\nThe runs are in {}\n",
                            verification.at("checks").back().at("command").get<std::string>(),
                            verification.at("folder").get<std::string>());
}

}  // namespace lockstep::diagnose
