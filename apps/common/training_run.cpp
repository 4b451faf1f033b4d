#include "apps/common/training_run.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/common/closing_table.hpp"
#include "apps/common/progress.hpp"
#include "engine/io/plural.hpp"
#include "engine/train/model_file.hpp"
#include "engine/train/run_folder.hpp"

namespace lockstep {
namespace {

Index planned_steps(const TrainingOptions& options, Index steps_per_epoch, DeviceKind device,
                    std::vector<std::string>& notes) {
  constexpr Index kDefaultEpochs = 20;
  constexpr Index kGpuSteps = 800;
  constexpr Index kCpuSteps = 5;
  if (options.epochs) return std::min(*options.epochs * steps_per_epoch, options.steps.value_or(INT64_MAX));
  if (options.steps) return *options.steps;
  if (steps_per_epoch > 0) return kDefaultEpochs * steps_per_epoch;
  if (device == DeviceKind::cuda) return kGpuSteps;
  notes.push_back(fmt::format("On a CPU the built-in workload runs only {} steps, not {}. --steps sets another number.",
                              kCpuSteps, kGpuSteps));
  return kCpuSteps;
}

std::string opening_lines(const RunDescription& run, const std::string& model, const SequenceData& data,
                          const TrainingOptions& options, Index steps) {
  std::string text;
  for (const std::string& description : data.descriptions) text += fmt::format("Data        {}\n", description);
  text += fmt::format("Model       {}; {} parameters\n", model, format_count(static_cast<double>(run.parameters)));

  const std::string threads = fmt::format(" ({} a rank)", counted(run.device.multiprocessors, "thread"));
  text += fmt::format("Hardware    {} on {}{}, {}", counted(run.ranks, "rank"), run.device.name,
                      run.device.kind == DeviceKind::cpu ? threads : "", name_of(run.precision));
  if (run.ranks > 1) text += fmt::format(", {} over {}", counted(run.buckets, "bucket"), run.comm);
  if (run.lstm) {
    const std::string& reason = run.lstm->why_not_faster;
    text += fmt::format("\nKernel      {}{}", name_of(run.lstm->rung), reason.empty() ? "" : " (" + reason + ")");
  }
  text += fmt::format("\nTraining    {} of {}, {}, learning rate {:g}\n", counted(steps, "step"),
                      counted(options.data.batch, "sequence"), name_of(options.trainer.optimizer.kind),
                      options.trainer.optimizer.learning_rate);
  for (const std::string& note : run.notes) text += fmt::format("Note        {}\n", note);
  return steps > 0 ? text + "\n" : text;
}

}  // namespace

void train_and_report(Platform& platform, Model& model, SequenceData& data, const TrainingOptions& options,
                      const ModelIntroduction& introduction, const Arguments& arguments) {
  const World& world = platform.world();
  ParameterStore& parameters = model.parameters();
  std::optional<Trainer> trainer;
  std::vector<std::string> init_notes;
  world.agree([&] {
    StartingWeights start = options.init ? read_weights(*options.init, model, data)
                                         : StartingWeights{parameters.initial_values(options.data.seed)};
    parameters.upload(start.flat, platform.compute());
    init_notes = std::move(start.notes);
    trainer.emplace(platform, platform.collective(), model, options.trainer);
  });
  std::optional<RunFolder> folder;
  world.agree([&] {
    if (world.is_root()) folder.emplace(options.out, options.overwrite);
  });

  RunDescription run{.arguments = arguments,
                     .device = platform.device().info(),
                     .ranks = world.size(),
                     .precision = platform.precision(),
                     .comm = platform.collective() != nullptr ? platform.collective()->name() : "none",
                     .buckets = trainer->buckets().size(),
                     .parameters = parameters.count(),
                     .lstm = introduction.lstm,
                     .notes = platform.notes()};
  for (const auto& notes : {data.notes, introduction.notes, init_notes})
    run.notes.insert(run.notes.end(), notes.begin(), notes.end());
  const Index steps = planned_steps(options, data.train->steps_per_epoch(), run.device.kind, run.notes);
  const auto say = [&](const std::string& text) {
    if (world.is_root() && !options.json && !text.empty()) print_now(text);
  };

  Progress progress(steps, data.train->steps_per_epoch(), output_is_terminal());
  const LoopObserver observer{
      .on_step =
          [&](const StepReport& report) {
            if (folder) folder->log(report);
            say(progress.on_step(report));
          },
      .on_validation = [&](Index step,
                           const Validation& validation) { say(progress.on_validation(step, validation)); }};
  TrainingResult result;
  world.or_abort([&] {
    say(opening_lines(run, introduction.description, data, options, steps));
    try {
      result = run_training(platform, model, *trainer, data, {steps, options.micro_batches}, observer);
    } catch (const std::exception&) {
      say(progress.close());
      throw;
    }
  });

  const std::string summary = summary_json(run, result);
  world.agree([&] {
    if (!folder) return;
    save_model(folder->model_path(), model, data, platform.compute());
    folder->finish(summary);
    print_now(options.json ? summary : closing_table(result) + fmt::format("\nSaved in {}\n", folder->path().string()));
  });
}

}  // namespace lockstep
