#include "apps/cli/explanation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "apps/cli/progress.hpp"
#include "apps/cli/score_text.hpp"
#include "apps/cli/spelling.hpp"
#include "engine/diagnosis/traced.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"
#include "engine/record/whole_run.hpp"
#include "engine/report/sections/sections.hpp"

namespace lockstep {
namespace {

// Forward, backward and the optimizer need no explanation, nor does a part that took next to no time.
std::string meanings_of_waits(const RunProfile& profile) {
  std::string text;
  for (const report::PartLook& look : report::kParts) {
    const auto notable = [&](const RankProfile& rank) { return rank.account[look.part] > rank.account.step_ms / 20; };
    if (std::ranges::count(kComputeParts, look.part) == 0 && std::ranges::any_of(profile.ranks, notable))
      text += fmt::format("{:>14}: {}\n", name_of(look.part), look.meaning);
  }
  return text;
}

std::string account_table(const RunProfile& profile) {
  const RankProfile& first = profile.ranks.front();
  const double step_ms = first.account.step_ms;
  const double scale = step_ms < 0.1 ? 1e3 : 1;
  const int decimals = step_ms * scale < 10 ? 3 : step_ms < 1000 ? 2 : 1;
  std::string text = fmt::format("\nWhere a step went, in {} on average:\nrank      step {:>9}\n",
                                 scale == 1 ? "ms" : "us", fmt::join(kPartNames, " "));
  for (int number = 0; const RankProfile& rank : profile.ranks) {
    text += fmt::format("{:>4} {:>9.{}f}", profile.number_of_rank(number++), scale * rank.account.step_ms, decimals);
    for (const double ms : rank.account.parts) text += fmt::format(" {:>9.{}f}", scale * ms, decimals);
    text += "\n";
  }
  text += meanings_of_waits(profile);
  if (first.hidden_exchange_ms > step_ms / 100)
    text += fmt::format("A further {} of exchange was hidden: it ran at the same time as backward.\n",
                        format_ms(first.hidden_exchange_ms));
  if (first.contention_ms > step_ms / 100)
    text +=
        fmt::format("Backward took {} longer because that exchange ran beside it.\n", format_ms(first.contention_ms));
  return text;
}

std::string detail_tables(const RunRecord& run) {
  report::Table layers{.title = "Rank 0 by layer:", .headings = {"layer", "forward", "backward"}};
  for (const LayerProfile& layer : run.profile.ranks.front().layers) {
    if (layer.forward_ms > 0)
      layers.rows.push_back({{layer.name, format_ms(layer.forward_ms), format_ms(layer.backward_ms)}});
  }
  report::Table buckets = report::bucket_table(run);
  buckets.title += ", without the wait for other ranks:";
  report::Table kernels = report::kernel_table(run);
  kernels.title += run.profile.trace ? ":" : ", run again under NVIDIA's profiler (CUPTI):";
  return table_text(layers) + table_text(buckets) + table_text(kernels) + table_text(report::trace_table(run));
}

std::string startup_line(const RunProfile& profile) {
  std::vector<std::string> items;
  items.reserve(profile.startup_ms.size());
  for (const auto& [name, ms] : profile.startup_ms) items.push_back(fmt::format("{} {:.2f}", name, ms / 1e3));
  if (items.empty()) return "";
  return fmt::format("Start-up, apart from the steps: {:.2f} s ({})\n", profile.total_startup_ms() / 1e3,
                     fmt::join(items, ", "));
}

std::string finding_text(const Finding& finding, std::size_t number, const RunRecord& run) {
  const double step_ms = run.step_ms();
  const std::string share = finding.cause == cause::kStartupDominated
                                ? ""
                                : fmt::format(", {} of the step", format_share(finding.ms_per_step, step_ms));
  std::string text =
      "\n" + labelled(fmt::format("{}. ", number), fmt::format("{} [{}]: {} a step{}", finding.title, finding.cause,
                                                               format_ms(finding.ms_per_step), share));
  text += labelled("   Evidence  ", finding.evidence) + labelled("   Advice    ", finding.advice);
  std::vector<std::string> words = kFlagSpelling.arguments(finding.changes);
  if (const std::vector<std::string> launcher = kFlagSpelling.arguments(finding.launcher_changes); !launcher.empty())
    words.push_back(fmt::format("{}mpirun {}", words.empty() ? "" : "and ", fmt::join(launcher, " ")));
  if (!words.empty()) text += fmt::format("   Try       {}\n", fmt::join(words, " "));
  if (finding.predicted_step_ms.value_or(0) <= 0) return text;
  if (run.profile.trace) {
    return text + fmt::format("   Predicted {} a step, from {} without the profiler\n",
                              format_ms(*finding.predicted_step_ms),
                              format_ms(step_ms - profiler_overhead_ms(run.profile)));
  }
  const double work = run.work_after(finding);
  return text + fmt::format("   Predicted {} a step, from {}{}\n", format_ms(*finding.predicted_step_ms),
                            format_ms(step_ms),
                            work == 1 ? ""
                                      : fmt::format(", for {:.2f}x the samples a second",
                                                    work * step_ms / *finding.predicted_step_ms));
}

}  // namespace

std::string result_text(const RunRecord& run) {
  const TrainingResult& result = run.result;
  std::string text = "\n";
  if (result.final_loss) text += fmt::format("Loss        {:.4f} at step {}\n", *result.final_loss, result.steps);
  if (result.validation) {
    text += fmt::format("Validation  {} on {}\n", format_validation(*result.validation),
                        counted(result.validation->count, "sample"));
  }
  const std::string scores = result.validation && !run.rehearsed() ? scores_text(*result.validation) : "";
  if (result.timed_steps == 0) return text + scores;

  text += fmt::format("Step        {} median, {} mean, 95% under {}; {} {}/s\n", format_ms(result.step_ms.median),
                      format_ms(result.step_ms.mean), format_ms(result.step_ms.p95),
                      format_count(result.tokens_per_second), run.profile.work_unit());
  return text +
         fmt::format("Memory      {:.0f} MiB at the peak; {} after warm-up\n", result.memory.peak_mib,
                     counted(result.memory.driver_allocations_after_warmup, "driver allocation")) +
         scores;
}

std::string whole_run_text(const RunProfile& profile) {
  const std::vector<TimedRunPart> parts = whole_run_parts(profile);
  if (parts.empty()) return startup_line(profile);
  const double total_ms = profile.total_run_ms();
  std::string text = fmt::format("\nWhere the whole run went, in {}:\n", format_ms(total_ms));
  for (std::size_t number = 0; number < kRunStageNames.size(); ++number) {
    const auto stage = static_cast<RunStage>(number);
    const double ms = stage_ms(profile, stage);
    if (ms < kLeastShownShare * total_ms) continue;
    std::vector<std::string> items;
    for (const TimedRunPart& part : parts) {
      if (part.info.stage == stage && part.ms >= kLeastShownShare * total_ms &&
          std::string_view(part.info.label) != name_of(stage))
        items.push_back(fmt::format("{} {}", part.info.label, format_ms(part.ms)));
    }
    const std::string row = fmt::format("{:<12}{:>8}{:>6}", name_of(stage), format_ms(ms), format_share(ms, total_ms));
    text += items.empty() ? row + "\n" : labelled(row + "   ", report::joined(items, ", "));
  }
  return text;
}

std::string explanation(const RunRecord& run, const ExplanationOptions& options) {
  const Diagnosis diagnosis = with_settings_spelt(run, kFlagSpelling).diagnosis;
  std::string text = account_table(run.profile) + whole_run_text(run.profile);
  text += options.detail ? detail_tables(run) : "";
  text +=
      "\n" + labelled("", diagnosis.verdict.empty() ? "This run was stored without a diagnosis; run it again for one."
                                                    : diagnosis.verdict);
  for (std::size_t number = 0; const Finding& finding : diagnosis.findings)
    text += finding_text(finding, ++number, run);
  const auto notes = std::span(diagnosis.notes).subspan(options.first_note);
  return text + (notes.empty() ? "" : "\n") + labelled("Note  ", notes);
}

std::string labelled(const std::string& label, const std::string& text) {
  constexpr std::size_t kWidth = 109;  // of the account's table
  return label +
         report::joined(report::wrap_lines(text, kWidth - std::min(label.size(), kWidth)),
                        "\n" + std::string(label.size(), ' ')) +
         "\n";
}

std::string labelled(const std::string& label, std::span<const std::string> paragraphs) {
  std::string text;
  for (const std::string& paragraph : paragraphs) text += labelled(label, paragraph);
  return text;
}

std::string table_text(const report::Table& table) {
  if (table.rows.empty()) return "";
  std::vector<std::vector<std::string>> lines{table.headings};
  for (const report::TableRow& row : table.rows) lines.push_back(row.cells);
  std::vector<std::size_t> widths(table.headings.size());
  for (const std::vector<std::string>& cells : lines) {
    for (std::size_t column = 0; column < cells.size(); ++column)
      widths.at(column) = std::max(widths.at(column), cells[column].size());
  }

  std::string text = "\n" + table.title + "\n";
  for (const std::vector<std::string>& cells : lines) {
    for (std::size_t column = 0; column < cells.size(); ++column) {
      text += column < table.columns_of_words ? fmt::format("{:<{}}  ", cells[column], widths[column])
                                              : fmt::format("{:>{}}  ", cells[column], widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text + (table.caption.empty() ? "" : labelled("", table.caption));
}

}  // namespace lockstep
