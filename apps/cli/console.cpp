#include "apps/cli/console.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "apps/cli/config_file.hpp"
#include "apps/cli/explanation.hpp"
#include "apps/cli/settings.hpp"
#include "apps/cli/spelling.hpp"
#include "engine/data/text/words.hpp"
#include "engine/io/plural.hpp"
#include "engine/record/summary.hpp"
#include "models/registry.hpp"

namespace lockstep {
namespace {

std::string rate_text(const OptimizerOptions& optimizer) {
  const Schedule& schedule = optimizer.schedule;
  std::string text = fmt::format("learning rate {:g}", optimizer.learning_rate);
  if (schedule.warmup_steps > 0) text += fmt::format(" after {} of warm-up", counted(schedule.warmup_steps, "step"));
  return schedule.kind == ScheduleKind::cosine ? text + ", falling as a cosine" : text;
}

struct EndOptions {
  bool json = false;
  bool out_given = false;
  bool overwrite = false;
  Index patience = 0;
  Index steps_per_epoch = 0;
  std::size_t notes_shown = 0;
  std::error_code output_error;
};

// These are empty for a run that simply reached its last step.
std::string ending_lines(const EndOptions& options, const RunRecord& run, const std::filesystem::path& folder) {
  const TrainingResult& result = run.result;
  std::string text;
  if (result.skipped_steps > 0) {
    text += fmt::format("{} of {} overflowed and changed no weights. The loss scale ended at {:g}.\n",
                        result.skipped_steps, counted(result.steps, "step"), result.loss_scale.value_or(0));
  }
  if (result.stopped_early) {
    text += fmt::format("Stopped early at step {}, after {} with no lower validation loss.\n", result.steps,
                        counted(options.patience, "epoch"));
  }
  if (result.best_step) {
    text += fmt::format("The model and its validation are those of step {}, in epoch {}, which was the best.\n",
                        *result.best_step, ceil_div(*result.best_step, std::max<Index>(options.steps_per_epoch, 1)));
  }
  if (result.finished) return text;
  text += fmt::format("Stopped {}at step {}.", options.output_error ? "" : "by a signal ", result.steps);
  if (run.rehearsed()) return text + "\n";
  return text + fmt::format(" To go on, repeat the command with {}--resume{}\n",
                            options.out_given ? "" : fmt::format("--out {} ", folder.string()),
                            options.overwrite ? " in place of --overwrite" : "");
}

void show_end(const EndOptions& options, const RunRecord& run, const RunFolder& folder) {
  const std::string saved =
      fmt::format("{}Saved in {}", ending_lines(options, run, folder.name()), folder.name().string());
  std::error_code error = options.output_error;
  if (options.json) {
    error = try_to_print(json_text(summary_json(run, kFlagSpelling)));
  } else if (!error) {
    const std::string account =
        run.timed() ? explanation(run, {.first_note = options.notes_shown}) : whole_run_text(run.profile);
    error = try_to_print(spell_settings(fmt::format("{}{}\n{}\n", result_text(run), account, saved)));
  }
  if (!error) return;
  // A closed pipe or terminal is a way to stop a run. Any other lost output, as on a full disk, is a failure.
  const std::string message = fmt::format("cannot write to the standard output: {}. {}", error.message(), saved);
  if (error != std::errc::broken_pipe && error != std::errc::io_error) throw std::runtime_error(message);
  print_error(message);
}

}  // namespace

const Spelling& Console::spelling() const { return kFlagSpelling; }
Settings Console::settings() const { return result_settings(flags_.arguments(), options_, model_, data_); }
std::string Console::changes_since(const Settings& stored) const { return changes_between(stored, settings()); }

std::string Console::config(const RunSetup& setup, Index first_step, Index steps) const {
  std::vector<GivenFlag> given = flags_.taken();
  if (first_step > 0 && !options_.steps && !options_.epochs) given.push_back({"--steps", std::to_string(steps)});
  return fmt::format("# {} {} had them on {} of {}, in {}.\n{}", printable(setup.program), setup.version,
                     counted(setup.ranks, "rank"), printable(setup.device_name), setup.precision, config_lines(given));
}

void Console::say(const std::string& text) {
  if (!options_.json && !error_ && !text.empty()) error_ = try_to_print(spell_settings(text));
}

const char* Console::sample_noun() const {
  const SampleKind samples = kind_of(model_).samples;
  if (samples == SampleKind::sequence) return options_.data.window > 0 ? "window" : "sequence";
  return samples == SampleKind::row ? "row" : "image";
}

void Console::show_start(const RunRecord& run, Index first_step, Index steps) {
  const RunSetup& setup = run.setup;
  std::string text;
  for (const std::string& description : data_.descriptions) text += fmt::format("Data        {}\n", description);
  text += fmt::format("Model       {}; {} parameters\n", model_.definition().summary,
                      format_count(static_cast<double>(setup.parameters)));

  const std::string threads = fmt::format(" ({} a rank)", counted(device_.multiprocessors, "thread"));
  text += fmt::format("Hardware    {} on {}{}, {}", counted(setup.ranks, "rank"), device_.name,
                      device_.kind == DeviceKind::cpu ? threads : "", setup.precision);
  if (setup.ranks > 1) text += fmt::format(", {} over {}", counted(setup.buckets, "bucket"), setup.comm);
  if (!setup.kernel_name().empty()) text += fmt::format("\nKernel      {}", setup.kernel_name());
  if (setup.lstm_kernel_reason) text += fmt::format(" ({})", *setup.lstm_kernel_reason);
  const OptimizerOptions& optimizer = options_.trainer.optimizer;
  text += fmt::format("\nTraining    {} of {}, {}, {}\n", counted(steps, "step"),
                      counted(options_.data.batch, sample_noun()), optimizer.name(), rate_text(optimizer));
  if (options_.early_stopping.on()) {
    text += fmt::format("Stopping    after {} with no lower validation loss\n",
                        counted(options_.early_stopping.patience, "epoch"));
  }
  if (first_step > 0) text += fmt::format("Resuming    from the checkpoint of step {}\n", first_step);
  for (const std::string& note : run.diagnosis.notes) text += fmt::format("Note        {}\n", note);
  notes_shown_ = run.diagnosis.notes.size();
  progress_.emplace(steps, output_is_terminal());
  say(steps > 0 ? text + "\n" : text);
}

FrontEnd::ShowEnd Console::prepare_end() const {
  return std::bind_front(show_end, EndOptions{.json = options_.json,
                                              .out_given = options_.out.has_value(),
                                              .overwrite = options_.overwrite,
                                              .patience = options_.early_stopping.patience,
                                              .steps_per_epoch = data_.train->steps_per_epoch(),
                                              .notes_shown = notes_shown_,
                                              .output_error = error_});
}

void Console::show_already_finished(const RunFolder& folder, const std::vector<std::string>& notes) {
  const FinishedRun run = folder.finished_run().value_or(FinishedRun());
  print_verbatim(options_.json ? run.summary
                               : fmt::format("The run in {} has already finished, at step {}.\n",
                                             folder.name().string(), run.steps));
  for (const std::string& note : notes) print_error(note);
}

}  // namespace lockstep
