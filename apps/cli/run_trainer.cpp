#include "apps/cli/run_trainer.hpp"

#include <fmt/format.h>

#include "apps/cli/console.hpp"
#include "apps/cli/trainer_command.hpp"
#include "apps/cli/trainer_main.hpp"
#include "apps/cli/training_flags.hpp"
#include "models/registry.hpp"

namespace lockstep {
namespace {

std::unique_ptr<RunEnding> train_program(const PlatformOptions& usual, const TrainerProgram& program,
                                         const World& world, const Arguments& arguments) {
  TrainingOptions options{.platform = usual};
  Flags flags(program.name, program.description + "\n",
              "Exit status: 0 done, 2 bad flags or input, anything else a failed run.");
  add_data_flags(flags, options.data);
  add_layout_flag(flags, options.data.table);
  add_built_in_flags(flags, options.data);
  flags.group("Model");
  TrainedKind kind{program.name};
  for (const SizeFlag& size : program.sizes) {
    require(size.name.starts_with("--") && size.value != nullptr, "a size flag has a name like --hidden, and a value");
    flags.integer(size.name, *size.value, 1, kLargestWidth, fmt::format("{} ({})", size.help, *size.value));
    kind.size_flags.push_back(size.name);
  }
  add_training_flags(flags, options);
  if (!parse_trainer_command(world, arguments, kind, flags, options)) return nullptr;
  [[maybe_unused]] const std::future<void> opening = start_opening_gpu(world, options.platform.placement);
  options.data.target_per_step = program.target_per_step;
  if (!flags.given("--exchange")) options.trainer.make_exchange = program.make_exchange;
  if (!flags.given("--optimizer")) options.trainer.optimizer.rule = program.optimizer;

  ModelDefinition definition{.build = program.build,
                             .description = {{"model", program.name}},
                             .summary = program.name,
                             .seed = options.data.seed};
  for (const SizeFlag& size : program.sizes) {
    definition.description.emplace(size.name.substr(size.name.find_first_not_of('-')), std::to_string(*size.value));
  }

  SequenceData data;
  world.agree([&] {
    check_training_flags(flags, options);
    data = load_sequence_data(options.data);
  });
  Platform platform(world, options.platform_options());
  std::optional<Model> model;
  world.agree([&] { model.emplace(definition, data.shape(), platform.build_target()); });
  const ModelTraining training = usual_training(platform, *model, options.mistakes);
  Console console(flags, options, platform, *model, data);
  TrainingRun run(platform, *model, data, options, training, console);
  return train(run);
}

}  // namespace

int run_trainer_on(const PlatformOptions& platform, int argc, char** argv, const TrainerProgram& program) {
  return run_trainer_main(argc, argv, std::bind_front(train_program, platform, std::cref(program)), GpuOwner::caller);
}

int run_trainer(int argc, char** argv, const TrainerProgram& program) {
  return run_trainer_on({.knows_fp16 = program.knows_fp16}, argc, argv, program);
}

}  // namespace lockstep
