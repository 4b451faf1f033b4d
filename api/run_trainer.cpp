#include <fmt/format.h>

#include "api/layer_list.hpp"
#include "apps/train/training_run.hpp"

namespace lockstep {
namespace {

void train_layer_list(const TrainerProgram& program, const World& world, const Arguments& arguments) {
  TrainingOptions options;
  Flags flags(program.name, program.description + "\n",
              "Exit status: 0 done, 2 bad flags or input, anything else a failed run.");
  add_data_flags(flags, options.data);
  add_built_in_flags(flags, options.data);
  flags.group("Model");
  for (const SizeFlag& size : program.sizes) {
    require(size.name.starts_with("--") && size.value != nullptr, "a size flag has a name like --hidden, and a value");
    flags.integer(size.name, *size.value, 1, kLargestWidth, fmt::format("{} ({})", size.help, *size.value));
  }
  add_training_flags(flags, options);
  if (!flags.parse(world, arguments)) return;
  options.data.target_per_step = program.target_per_step;

  SequenceData data;
  world.agree([&] {
    check_training_flags(flags, options);
    data = load_sequence_data(options.data);
  });
  Platform platform(world, options.platform);
  std::unique_ptr<LayerList> model;
  world.agree([&] { model = std::make_unique<LayerList>(program, data.shape(), platform); });
  train_and_report(platform, *model, data, options, {.description = program.name, .lstm = model->lstm_kernel()},
                   arguments);
}

}  // namespace

int run_trainer(int argc, char** argv, const TrainerProgram& program) {
  return run_program(argc, argv, std::bind_front(train_layer_list, std::cref(program)));
}

}  // namespace lockstep
