// Time outside the steps.
#include "engine/record/whole_run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/diagnosis/analysis.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

constexpr double kLeastOutsideMs = 5000;

std::string advice_on_part(const std::string& name, DeviceKind device) {
  const std::map<std::string, std::string> advice{
      {"launcher", " The largest part is mpirun's own start, which one rank does not need."},
      {"program", " The largest part is loading the program: keep it and its libraries on a local disk."},
      {"data", " The largest part is reading the data: .npy arrays load faster, as they need no parsing."},
      {"context", device == DeviceKind::cuda
                      ? " The largest part is opening the GPU, which is faster in the driver's persistence mode."
                      : ""},
      {"connect", " The largest part is connecting the ranks, which a short run on one rank avoids."}};
  return advice.contains(name) ? advice.at(name) : "";
}

// A record without the whole run knows only the start-up and the steps.
void check_startup(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  const double startup_ms = run.total_startup_ms();
  const double whole_ms = run.whole_run_ms.empty() ? startup_ms + run.training_ms : run.total_run_ms();
  if (startup_ms <= kLeastOutsideMs || startup_ms <= whole_ms / 2) return;

  NamedTimes parts = run.whole_run_ms.empty() ? run.startup_ms : NamedTimes();
  for (const auto& [info, ms] : whole_run_parts(run)) {
    if (info.stage == RunStage::start_up) parts.emplace_back(info.name, ms);
  }
  std::ranges::sort(parts, std::greater{}, &NamedTimes::value_type::second);
  std::vector<std::string> items;
  for (const auto& [name, ms] : parts) {
    if (ms > startup_ms / 20) items.push_back(fmt::format("{} {}", name, format_ms(ms)));
  }
  const Index steps_run = std::llround(run.training_ms / analysis.step_ms);
  const std::string steps = fmt::format("{:.0f}", std::ceil(2 * startup_ms / analysis.step_ms));
  analysis.report(
      {.cause = cause::kStartupDominated,
       .title = "Start-up took longer than the training",
       .ms_per_step = startup_ms / static_cast<double>(steps_run),
       .evidence = fmt::format("Start-up took {} ({}) of the run's {}, and the {} after it took {}.",
                               format_ms(startup_ms), fmt::join(items, ", "), format_ms(whole_ms),
                               counted(steps_run, "step"), format_ms(run.training_ms)),
       .advice = fmt::format("Start-up is paid once, and is not part of the step. Compare runs by their step time, not "
                             "by the wall clock; at {} steps it would be a third of the run.{}",
                             steps, advice_on_part(parts.front().first, run.device)),
       .changes = {{setting::kSteps, steps}},
       .predicted_step_ms = analysis.step_ms});
}

void note_if_long(Analysis& analysis, RunPart part, const char* subject, const std::string& advice) {
  constexpr double kLeastShare = 0.25;
  const RunProfile& run = analysis.run;
  const auto found = std::ranges::find(run.whole_run_ms, info_of(part).name, &NamedTimes::value_type::first);
  if (found == run.whole_run_ms.end() || found->second <= std::max(kLeastOutsideMs, kLeastShare * run.total_run_ms()))
    return;
  analysis.note(fmt::format("{} took {}, which is {} of the run. {}", subject, format_ms(found->second),
                            format_share(found->second, run.total_run_ms()), advice));
}

}  // namespace

void check_whole_run(Analysis& analysis) {
  check_startup(analysis);
  note_if_long(analysis, RunPart::validation, "Validation",
               "It runs after every epoch, so a smaller set saves most of that.");
  note_if_long(analysis, RunPart::checkpoints, "Pausing for checkpoints",
               fmt::format("Raise {}, or choose an {} on a faster disk.", setting::kCheckpointEvery, setting::kOut));
  note_if_long(analysis, RunPart::saving, "Saving the files at the end",
               fmt::format("Choose an {} on a faster disk. With {} 0 the checkpoint is left out.", setting::kOut,
                           setting::kCheckpointEvery));
}

}  // namespace lockstep
