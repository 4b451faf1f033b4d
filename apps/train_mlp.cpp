// Trains a multilayer perceptron on rows. A small one does almost no arithmetic, so it shows what launches cost.
#include <fmt/format.h>

#include "apps/cli/console.hpp"
#include "apps/cli/forecast_flags.hpp"
#include "apps/cli/stack_flags.hpp"
#include "apps/cli/trainer_command.hpp"
#include "apps/cli/trainer_main.hpp"
#include "apps/cli/training_flags.hpp"
#include "models/mlp_variants.hpp"
#include "models/registry.hpp"

namespace lockstep {
namespace {

constexpr const char* kDescription =
    "Trains a multilayer perceptron on the rows of a table, with one MPI rank for each GPU.\n"
    "The result is the same on any number of ranks. The precision is fp32 unless --precision is given.\n"
    "Defaults are in parentheses.\n";

constexpr const char* kExamples =
    "Examples:\n"
    "  train_mlp\n"
    "  train_mlp --mlp-kernel launch --steps 3000\n"
    "  train_mlp --train table.csv --target price --hidden 64 --activation relu --optimizer adam\n\n"
    "Exit status: 0 done, 2 bad flags or input, anything else a failed run.";

void add_model_flags(Flags& flags, MlpOptions& model, std::optional<MlpVariant>& variant) {
  Choices<Activation> activations;
  for (const Activation each : kActivations) activations.emplace_back(name_of(each), each);
  flags.choice("--activation", model.activation, activations, "Between layers (none; with --train, relu)");
  flags.choice("--mlp-kernel", variant, auto_or(std::array{MlpVariant::launch, MlpVariant::graph, MlpVariant::fused}),
               "The fastest that can serve the run (auto)");
}

SequenceData load_rows(DataOptions& options, const std::vector<Index>& widths) {
  options.built_in = {widths.front(), widths.back(), LengthPattern::full, 1};
  SequenceData data = load_sequence_data(options);
  if (!options.train) {
    data.descriptions = {
        fmt::format("built-in workload: {} inputs, {} outputs, fresh at each step", widths.front(), widths.back())};
  } else if (data.shape().longest > 1) {
    throw InputError(fmt::format("{} gives sequences of up to {} steps, and an MLP takes single rows; use train_lstm",
                                 options.train->string(), data.shape().longest));
  }
  return data;
}

// Chooses how the steps are queued, and lets the diagnosis time a faster way if one was passed over.
ModelTraining training_with_variant(std::optional<MlpVariant> wanted, Platform& platform, Model& model,
                                    const SequenceData& data, const TrainingOptions& options) {
  const StepperPlan plan = plan_steps(options, platform, *data.train, 0);
  const MlpChoice choice = choose_mlp_variant(wanted, model, plan, platform.device().info());
  const MlpVariant fastest = choose_mlp_variant(std::nullopt, model, plan, platform.device().info()).variant;
  const auto stepper_on = [&](MlpVariant variant) {
    return std::bind_front(make_mlp_stepper, variant, std::ref(platform), std::ref(model));
  };

  ModelTraining training = usual_training(platform, model, options.mistakes);
  training.kernel = name_of(choice.variant);
  if (choice.variant != MlpVariant::launch) {
    training.make_stepper = stepper_on(choice.variant);
  } else {
    training.make_stepper = [usual = training.make_stepper](StepperPlan launched) {
      launched.options.graphs = GraphUse::never;
      return usual(launched);
    };
  }
  if (fastest > choice.variant) {
    training.faster_kernel = {{setting::kMlpKernel, "auto"}};
    training.make_faster_stepper = stepper_on(fastest);
  }
  if (!choice.why_not_faster.empty()) {
    training.notes.push_back(fmt::format("The kernel is {}, {}.", name_of(choice.variant), choice.why_not_faster));
  }
  return training;
}

std::unique_ptr<RunEnding> train_mlp(const World& world, const Arguments& arguments) {
  TrainingOptions options = default_options(model_kind("mlp"));
  options.trainer.optimizer.kind = OptimizerKind::sgd;
  MlpOptions mlp;
  std::optional<MlpVariant> wanted;
  Flags flags("train_mlp", kDescription, kExamples);
  add_data_flags(flags, options.data);
  add_regression_flags(flags, options.data);
  flags.group("Model");
  const StackFlags stack(flags, "--widths", "Units", mlp.widths);
  add_model_flags(flags, mlp, wanted);
  add_training_flags(flags, options);
  if (!parse_trainer_command(world, arguments, {"mlp"}, flags, options)) return nullptr;
  [[maybe_unused]] const std::future<void> opening = start_opening_gpu(world, options.platform.placement);

  // The built-in workload is there to be cheap. People's tables are there to be learnt.
  if (options.data.train && !flags.given("--activation")) mlp.activation = Activation::relu;
  if (options.data.train && !flags.given("--optimizer")) options.trainer.optimizer.kind = OptimizerKind::adam;

  SequenceData data;
  world.agree([&] {
    check_training_flags(flags, options);
    check_forecast_flags(flags, options.data);
    data = load_rows(options.data, stack.sizes());
    mlp.widths = stack.sizes_for(data.shape().inputs, data.shape().outputs);
  });
  Platform platform(world, options.platform_options());
  std::optional<Model> model;
  ModelTraining training;
  world.agree([&] {
    model.emplace(define_model(mlp), data.shape(), platform.build_target());
    training = training_with_variant(wanted, platform, *model, data, options);
  });
  Console console(flags, options, platform, *model, data);
  TrainingRun run(platform, *model, data, options, training, console);
  return train(run);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) { return lockstep::run_trainer_main(argc, argv, lockstep::train_mlp); }
