#include "apps/doctor/self_test_results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "apps/cli/program.hpp"
#include "apps/doctor/text.hpp"
#include "engine/io/plural.hpp"

namespace lockstep::doctor {
namespace {

const char* status_name(TrialStatus status) {
  constexpr std::array kNames{"passed", "differs", "failed", "hung", "unavailable", "not run"};
  return kNames.at(static_cast<std::size_t>(status));
}

const char* layout_name(RankLayout layout) {
  constexpr std::array kNames{"a GPU each", "parts of one GPU", "one shared GPU", "the CPU"};
  return kNames.at(static_cast<std::size_t>(layout));
}

bool is_fault(const Trial& trial) {
  return trial.status != TrialStatus::passed && trial.status != TrialStatus::unavailable;
}

std::optional<double> step_ms_of(const std::optional<TrainerJob>& job) { return job ? job->step_ms : std::nullopt; }

Json job_json(const TrainerJob& job) {
  return {{"command", job.command}, {"seconds", job.seconds},
          {"failure", job.failure}, {"step_ms", json_or_null(job.step_ms)},
          {"losses", job.losses},   {"summary", job.summary}};
}

Json trial_json(const Trial& trial) {
  return {{"transport", trial.transport},
          {"exchange", trial.exchange},
          {"status", status_name(trial.status)},
          {"reason", trial.reason},
          {"loss_difference", json_or_null(trial.loss_difference)},
          {"tolerance", json_or_null(trial.tolerance)},
          {"step_ms", json_or_null(step_ms_of(trial.run))},
          {"forecast_step_ms", json_or_null(step_ms_of(trial.rehearsal))},
          {"run", trial.run ? job_json(*trial.run) : Json()},
          {"rehearsal", trial.rehearsal ? job_json(*trial.rehearsal) : Json()}};
}

std::string table_row(std::string_view transport, std::string_view exchange, std::string_view status,
                      std::string_view difference, std::string_view step, std::string_view forecast) {
  const std::string line =
      fmt::format("  {:<11}{:<11}{:<12}{:>15}{:>10}{:>13}", transport, exchange, status, difference, step, forecast);
  return line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

std::string ms_text(std::optional<double> ms) { return ms ? fmt::format("{:.2f}", *ms) : ""; }

}  // namespace

bool SelfTestResults::passed() const {
  return finished && std::ranges::none_of(trials, is_fault) &&
         std::ranges::count(trials, TrialStatus::passed, &Trial::status) > 0;
}

double loss_difference(std::span<const double> losses, std::span<const double> reference) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  if (losses.empty() || losses.size() != reference.size()) return kInfinite;
  double largest = 0;
  for (std::size_t step = 0; step < losses.size(); ++step) {
    const double difference = std::abs(losses[step] / reference[step] - 1);
    if (std::isnan(difference)) return kInfinite;
    largest = std::max(largest, difference);
  }
  return largest;
}

std::string results_json(const SelfTestResults& results) {
  Json references = Json::object();
  for (const auto& [exchange, job] : results.references) references[exchange] = job_json(job);
  return json_text({{"format", 1},
                    {"version", version_line()},
                    {"passed", results.passed()},
                    {"finished", results.finished},
                    {"verdict", verdict_text(results)},
                    {"ranks", results.ranks},
                    {"ranks_on", layout_name(results.layout)},
                    {"seconds", results.seconds},
                    {"notes", results.notes},
                    {"trials", json_list(results.trials, trial_json)},
                    {"references", references},
                    {"doctor", results.doctor}});
}

std::string heading_text(const SelfTestResults& results) {
  std::string text =
      fmt::format("{} ranks on {}, each time against one rank.\n", results.ranks, layout_name(results.layout));
  for (const std::string& note : results.notes) text += wrapped(note, 0);
  if (results.doctor.is_object()) text += wrapped("The doctor: " + results.doctor.value("verdict", ""), 0);
  text += "\n" + table_row("Transport", "Exchange", "Result", "Loss differs by", "Step, ms", "Forecast, ms");
  for (const auto& [exchange, job] : results.references) {
    text += table_row("one rank", exchange, job.failure.empty() ? "" : "failed", "", ms_text(job.step_ms), "") +
            wrapped(job.failure, 4);
  }
  return text;
}

std::string trial_text(const Trial& trial) {
  const bool no_forecast = trial.rehearsal && !trial.rehearsal->failure.empty();
  return table_row(trial.transport, trial.exchange, status_name(trial.status),
                   trial.loss_difference ? fmt::format("{:.1e}", *trial.loss_difference) : "",
                   ms_text(step_ms_of(trial.run)), ms_text(step_ms_of(trial.rehearsal))) +
         wrapped(trial.reason, 4) +
         (no_forecast ? wrapped("The rehearsal failed. " + trial.rehearsal->failure, 4) : "");
}

std::string verdict_text(const SelfTestResults& results) {
  const auto passed = std::ranges::count(results.trials, TrialStatus::passed, &Trial::status);
  if (!results.finished) return fmt::format("The self-test did not finish; {} had passed.", counted(passed, "trial"));
  std::vector<std::string> faults;
  for (const Trial& trial : results.trials) {
    if (is_fault(trial)) faults.push_back(fmt::format("{} over {}", trial.exchange, trial.transport));
  }
  if (!faults.empty())
    return fmt::format("{} did not pass: {}.", counted(faults.size(), "trial"), fmt::join(faults, ", "));
  return passed == 0 ? "No transport could be tried." : fmt::format("All {} trials that could run passed.", passed);
}

}  // namespace lockstep::doctor
