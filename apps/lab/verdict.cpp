#include "apps/lab/verdict.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "apps/cli/explanation.hpp"
#include "engine/io/plural.hpp"
#include "engine/report/sections/run_view.hpp"

namespace lockstep::lab {
namespace {

constexpr std::array kStatusNames{"passed", "failed", "not run", "skipped"};
constexpr std::array kStatusLabels{"ok", "FAILED", "not run", "skipped"};
constexpr std::string_view kCheckIndent = "         ";

// What a student's code prints must not steer the terminal of whoever checks it.
std::string without_controls(std::string text) {
  const auto is_control = [](unsigned char byte) {
    return (byte < ' ' && byte != '\n' && byte != '\t') || byte == 127;
  };
  std::erase(text, '\r');
  std::ranges::replace_if(text, is_control, '?');
  return text;
}

// Lines that are indented already are a list, and stay as they are.
std::string indented(const std::string& text, bool wraps) {
  std::string result;
  std::istringstream lines(without_controls(text));
  for (std::string line; std::getline(lines, line);) {
    result += wraps && !line.starts_with(' ') ? labelled(std::string(kCheckIndent), line)
                                              : fmt::format("{}{}{}\n", kCheckIndent, wraps ? "" : "| ", line);
  }
  return result;
}

double hidden_exchange_ms(const RunRecord& run) {
  double sum = 0;
  for (const RankProfile& rank : run.profile.ranks) sum += rank.hidden_exchange_ms;
  return sum / static_cast<double>(run.profile.ranks.size());
}

std::string runs_text(const Verdict& verdict) {
  const auto row = [&](const std::string& label, const auto& cell_of, const std::string& meaning = "") {
    std::string text = fmt::format("{:<20}", label);
    for (const RunRecord& run : verdict.runs) text += fmt::format("{:>12}", cell_of(run));
    return text + (meaning.empty() ? "" : "   " + meaning) + "\n";
  };
  // A row that would be all zeros is left out.
  const auto time_row = [&](const std::string& label, const auto& ms_of, const std::string& meaning = "") {
    const auto cell_of = [&](const RunRecord& run) { return fmt::format("{:.2f}", ms_of(run)); };
    const bool shown = std::ranges::any_of(verdict.runs, [&](const RunRecord& run) { return ms_of(run) >= 0.005; });
    return shown ? row(label, cell_of, meaning) : "";
  };

  std::string text = "\n" + labelled("", fmt::format("Training {}, for {}:", verdict.lab.training,
                                                     counted(verdict.runs.front().result.steps, "step")));
  for (const Contender& each : verdict.lab.contenders) text += fmt::format("  {:<13}{}\n", each.name, each.meaning);
  text += "\n" + row("", [](const RunRecord& run) { return run.name; });
  text += time_row("A step, in ms", [](const RunRecord& run) { return run.mean_account().step_ms; });
  for (const report::PartLook& look : report::kParts) {
    text += time_row(
        fmt::format("  {}", name_of(look.part)), [&](const RunRecord& run) { return run.mean_account()[look.part]; },
        look.meaning);
  }
  text += time_row("Hidden exchange, ms", hidden_exchange_ms, "Transfer that ran at the same time as backward.");
  text +=
      row("Peak memory, MiB", [](const RunRecord& run) { return fmt::format("{:.1f}", run.result.memory.peak_mib); });
  text += row(
      "Driver allocations", [](const RunRecord& run) { return run.result.memory.driver_allocations_after_warmup; },
      "After the first steps.");
  text +=
      row("Last loss", [](const RunRecord& run) { return fmt::format("{:.4f}", run.result.final_loss.value_or(0)); });
  return text + "The times decide nothing, and vary from run to run.\n";
}

Json run_json(const RunRecord& run) {
  const Account account = run.mean_account();
  Json parts;
  for (std::size_t part = 0; part < kPartNames.size(); ++part) parts[kPartNames.at(part)] = account.parts.at(part);
  return {{"name", run.name},
          {"step_ms", account.step_ms},
          {"parts", parts},
          {"hidden_exchange_ms", hidden_exchange_ms(run)},
          {"peak_mib", run.result.memory.peak_mib},
          {"driver_allocations_after_warmup", run.result.memory.driver_allocations_after_warmup},
          {"final_loss", json_or_null(run.result.final_loss)}};
}

Index count_with(const Verdict& verdict, Status status) {
  return std::ranges::count(verdict.checks, status, &CheckResult::status);
}

}  // namespace

bool Verdict::passed() const { return count_with(*this, Status::failed) == 0; }

std::string check_text(const CheckResult& check) {
  std::string text =
      fmt::format("{:<{}}{}\n", kStatusLabels.at(static_cast<int>(check.status)), kCheckIndent.size(), check.name);
  if (!check.failed_case.empty()) text += indented(fmt::format("Case: {}.", check.failed_case), true);
  text += indented(check.message, true);
  if (!check.failed_case.empty() && !check.output.empty()) text += indented("In that case your code printed:", true);
  return text + indented(check.output, false);
}

std::string closing_text(const Verdict& verdict) {
  std::string text = verdict.runs.empty() ? "" : runs_text(verdict);
  if (verdict.report) text += fmt::format("Their timelines are in {}\n", verdict.report->string());
  if (!verdict.passed() && !verdict.warnings.empty())
    text += "\nThe compiler warned of this, which may be the cause:\n" + indented(verdict.warnings, false);
  const Index passed = count_with(verdict, Status::passed);
  const Index skipped = count_with(verdict, Status::skipped);
  if (!verdict.passed())
    return text + fmt::format("\nNot passed yet: {} of {} checks pass.\n", passed, verdict.checks.size());
  if (skipped == 0) return text + fmt::format("\nPassed all {} checks.\n", passed);
  return text + fmt::format("\nPassed the {} checks that this machine can run. The other {} need a GPU and nvcc.\n",
                            passed, skipped);
}

Json verdict_json(const Verdict& verdict) {
  const auto check_json = [](const CheckResult& check) {
    return Json{{"name", check.name},
                {"status", kStatusNames.at(static_cast<int>(check.status))},
                {"case", check.failed_case},
                {"message", check.message},
                {"output", check.output}};
  };
  return {{"lab", verdict.lab.name},
          {"file", verdict.file.string()},
          {"passed", verdict.passed()},
          {"checks_passed", count_with(verdict, Status::passed)},
          {"checks_skipped", count_with(verdict, Status::skipped)},
          {"checks", json_list(verdict.checks, check_json)},
          {"warnings", verdict.warnings},
          {"runs", json_list(verdict.runs, run_json)}};
}

}  // namespace lockstep::lab
