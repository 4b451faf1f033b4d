#include "apps/common/training_run.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/common/progress.hpp"
#include "apps/common/run_diagnosis.hpp"
#include "engine/io/plural.hpp"
#include "engine/train/model_file.hpp"
#include "engine/train/run_folder.hpp"
#include "engine/train/trainer.hpp"

namespace lockstep {
namespace {

Index planned_steps(const TrainingOptions& options, const ModelIntroduction& model, Index steps_per_epoch,
                    DeviceKind device, std::vector<std::string>& notes) {
  constexpr Index kDefaultEpochs = 20;
  if (options.epochs) return std::min(*options.epochs * steps_per_epoch, options.steps.value_or(INT64_MAX));
  if (options.steps) return *options.steps;
  if (steps_per_epoch > 0) return kDefaultEpochs * steps_per_epoch;
  if (device == DeviceKind::cuda || model.cpu_steps == model.gpu_steps) return model.gpu_steps;
  notes.push_back(fmt::format("On a CPU the built-in workload runs only {} steps, not {}. --steps sets another number.",
                              model.cpu_steps, model.gpu_steps));
  return model.cpu_steps;
}

std::string opening_lines(const RunDescription& run, const ModelIntroduction& model, const SequenceData& data,
                          const TrainingOptions& options, Index steps) {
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
    text += fmt::format("\nKernel      {}{}", name_of(run.lstm->rung), reason.empty() ? "" : " (" + reason + ")");
  }
  if (run.kernel) text += fmt::format("\nKernel      {}", *run.kernel);
  text += fmt::format("\nTraining    {} of {}, {}, learning rate {:g}\n", counted(steps, "step"),
                      counted(options.data.batch, model.sample_noun), name_of(options.trainer.optimizer.kind),
                      options.trainer.optimizer.learning_rate);
  for (const std::string& note : run.notes) text += fmt::format("Note        {}\n", note);
  return steps > 0 ? text + "\n" : text;
}

}  // namespace

void train_and_report(Platform& platform, Model& model, SequenceData& data, const TrainingOptions& options,
                      const ModelIntroduction& introduction, const Arguments& arguments) {
  const World& world = platform.world();
  ParameterStore& parameters = model.parameters();
  std::vector<std::string> notes = platform.notes();
  for (const auto& more : {data.notes, introduction.notes}) notes.insert(notes.end(), more.begin(), more.end());
  const Index steps =
      planned_steps(options, introduction, data.train->steps_per_epoch(), platform.device().info().kind, notes);

  const StepperFactory make_stepper =
      introduction.make_stepper ? introduction.make_stepper : [&](const StepperPlan& plan) {
        return std::make_unique<Trainer>(platform, model, plan);
      };
  StepperPlan plan{data.train.get(), platform.collective(), platform.loader_plan(steps, options.micro_batches),
                   options.trainer};
  std::unique_ptr<Stepper> stepper;
  world.agree([&] {
    StartingWeights start = options.init ? read_weights(*options.init, model, data)
                                         : StartingWeights{parameters.initial_values(options.data.seed)};
    parameters.upload(start.flat, platform.compute());
    notes.insert(notes.end(), start.notes.begin(), start.notes.end());
    apply_diagnosis_options(options.diagnosis, platform, plan);
    stepper = make_stepper(plan);
  });
  std::optional<RunFolder> folder;
  world.agree([&] {
    if (world.is_root()) folder.emplace(options.out, options.overwrite);
  });

  RunDescription run{.arguments = arguments,
                     .device = platform.device().info(),
                     .ranks = plan.loading.ranks,
                     .batch = options.data.batch,
                     .precision = platform.precision(),
                     .comm = platform.collective() != nullptr ? platform.collective()->name() : "none",
                     .buckets = stepper->buckets().size(),
                     .parameters = parameters.count(),
                     .lstm = introduction.lstm,
                     .kernel = introduction.kernel,
                     .notes = notes};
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
  RunDiagnosis diagnosis(options.diagnosis, platform, model, plan);
  TrainingResult result;
  world.or_abort([&] {
    say(opening_lines(run, introduction, data, options, steps));
    try {
      result =
          run_training(platform, model, *stepper, diagnosis.profiler(), data, {steps, options.micro_batches}, observer);
    } catch (const std::exception&) {
      say(progress.close());
      throw;
    }
  });

  world.agree([&] {
    if (folder && !platform.rehearsal()) save_model(folder->model_path(), model, data, platform.compute());
  });
  world.or_abort([&] { diagnosis.conclude(std::move(stepper), make_stepper, run, result); });
  world.agree([&] {
    if (!folder) return;
    folder->finish(diagnosis.summary(), [&] { diagnosis.write_trace_and_report(folder->path()); });
    print_now(options.json ? diagnosis.summary()
                           : diagnosis.closing_text() + fmt::format("\nSaved in {}\n", folder->path().string()));
  });
}

}  // namespace lockstep
