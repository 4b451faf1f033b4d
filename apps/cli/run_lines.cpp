#include "apps/cli/run_lines.hpp"

#include <fmt/format.h>

#include "apps/cli/progress.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

std::string rate_text(const OptimizerOptions& optimizer) {
  const Schedule& schedule = optimizer.schedule;
  std::string text = fmt::format("learning rate {:g}", optimizer.learning_rate);
  if (schedule.warmup_steps > 0) text += fmt::format(" after {} of warm-up", counted(schedule.warmup_steps, "step"));
  return schedule.kind == ScheduleKind::cosine ? text + ", falling as a cosine" : text;
}

}  // namespace

std::string opening_lines(const RunDescription& run, const ModelIntroduction& model, const SequenceData& data,
                          const TrainingOptions& options, Index first_step, Index steps) {
  std::string text;
  for (const std::string& description : data.descriptions) text += fmt::format("Data        {}\n", description);
  text += fmt::format("Model       {}; {} parameters\n", model.description,
                      format_count(static_cast<double>(run.parameters)));

  const std::string threads = fmt::format(" ({} a rank)", counted(run.device.multiprocessors, "thread"));
  text += fmt::format("Hardware    {} on {}{}, {}", counted(run.ranks, "rank"), run.device.name,
                      run.device.kind == DeviceKind::cpu ? threads : "", name_of(run.precision));
  if (run.ranks > 1) text += fmt::format(", {} over {}", counted(run.buckets, "bucket"), run.comm);
  if (run.lstm) {
    const std::string& reason = run.lstm->why_not_faster;
    text += fmt::format("\nKernel      {}{}", name_of(run.lstm->variant), reason.empty() ? "" : " (" + reason + ")");
  }
  if (run.kernel) text += fmt::format("\nKernel      {}", *run.kernel);
  text += fmt::format("\nTraining    {} of {}, {}, {}\n", counted(steps, "step"),
                      counted(options.data.batch, model.sample_noun), name_of(options.trainer.optimizer.kind),
                      rate_text(options.trainer.optimizer));
  if (options.early_stopping.on()) {
    text += fmt::format("Stopping    after {} with no lower validation loss\n",
                        counted(options.early_stopping.patience, "epoch"));
  }
  if (first_step > 0) text += fmt::format("Resuming    from the checkpoint of step {}\n", first_step);
  for (const std::string& note : run.notes) text += fmt::format("Note        {}\n", note);
  return steps > 0 ? text + "\n" : text;
}

std::string ending_lines(const TrainingResult& result, const TrainingOptions& options, Index steps_per_epoch,
                         const std::filesystem::path& folder, bool by_signal) {
  std::string text;
  if (result.stopped_early) {
    text += fmt::format("Stopped early at step {}, after {} with no lower validation loss.\n", result.steps,
                        counted(options.early_stopping.patience, "epoch"));
  }
  if (result.best_step) {
    text += fmt::format("The model and its validation are those of step {}, in epoch {}, which was the best.\n",
                        *result.best_step, ceil_div(*result.best_step, std::max<Index>(steps_per_epoch, 1)));
  }
  if (result.finished) return text;
  text += fmt::format("Stopped {}at step {}.", by_signal ? "by a signal " : "", result.steps);
  if (options.platform.placement.rehearsal) return text + "\n";
  return text + fmt::format(" To go on, repeat the command with {}--resume{}\n",
                            options.out ? "" : fmt::format("--out {} ", folder.string()),
                            options.overwrite ? " in place of --overwrite" : "");
}

}  // namespace lockstep
