// Trains an LSTM or a GRU on variable-length sequences. Every rank runs this same program; docs/course/guide.md starts
// here.
#include "apps/cli/console.hpp"
#include "apps/cli/forecast_flags.hpp"
#include "apps/cli/trainer_command.hpp"
#include "apps/cli/trainer_main.hpp"
#include "apps/cli/training_flags.hpp"
#include "models/lstm.hpp"
#include "models/registry.hpp"
#include "models/widths.hpp"

namespace lockstep {
namespace {

constexpr const char* kDescription =
    "Trains an LSTM or a GRU on variable-length sequences, with one MPI rank for each GPU.\n"
    "The result is the same on any number of ranks. Defaults are in parentheses.\n";

constexpr const char* kExamples =
    "Examples:\n"
    "  mpirun -np 2 train_lstm\n"
    "  mpirun -np 2 train_lstm --train TRAIN.ts --valid TEST.ts --epochs 30 --lr 0.003\n"
    "  train_lstm --train log.csv --id unit --time cycle --target wear --window 30 --pool last --holdout 0.2\n"
    "  train_lstm --train load.csv --time date --target load --window 48 --horizon 24 --valid-from 2024-01-01\n"
    "  train_lstm --lengths mixed --steps 200 --lstm-kernel cudnn\n\n"
    "Exit status: 0 done, 2 bad flags or input, anything else a failed run.";

void add_model_flags(Flags& flags, LstmOptions& model) {
  flags.group("Model");
  flags.choice("--cell", model.cell, cell_choices(), "The recurrent cell, as in PyTorch (lstm)");
  flags.integer("--hidden", model.hidden, 1, kLargestWidth, "Units a direction (512; with --train, 64)");
  flags.integer("--layers", model.layers, 1, kMostStackedLayers, "Recurrent layers (3; with --train, 2)");
  flags.toggle("--unidirectional", model.directions, 1, "Read forwards only");
  flags.real("--dropout", model.dropout, {0, 1, false, true}, "Share dropped between layers (0)");
  flags.choice("--pool", model.pooling, {{"mean", Pooling::mean}, {"last", Pooling::last}, {"none", Pooling::none}},
               "How steps become one output (none; for a target a sequence, mean; with --horizon, last)");
  flags.choice("--lstm-kernel", model.kernel, auto_or(kLstmVariants),
               "The fastest that fits the GPU and the model (auto)");
}

// People's files are far smaller than the built-in workload, and say for themselves whether each step has a target.
void suit_defaults_to_files(const Flags& flags, LstmOptions& model, DataOptions& data) {
  if (!flags.given("--hidden")) model.hidden = 64;
  if (!flags.given("--layers")) model.layers = 2;
  if (model.pooling == Pooling::last) data.changing_targets = ChangingTargets::take_last;
  if (flags.given("--pool")) return;
  model.pooling = data.horizon > 0 ? Pooling::last : Pooling::mean;
  data.changing_targets = ChangingTargets::per_step;
}

std::vector<std::string> notes_on_model(const LstmOptions& model, const DataOptions& data) {
  std::vector<std::string> notes;
  if (model.dropout > 0 && model.layers == 1)
    notes.emplace_back("--dropout acts between recurrent layers, as in PyTorch, so with one it does nothing.");
  if (data.train && model.pooling == Pooling::none && model.directions == 2) {
    notes.emplace_back(
        "Warning: the model is bidirectional, so its output for each step sees the later steps, which are the future. "
        "If they will not be known when you predict, its scores are too good; pass --unidirectional, or --horizon to "
        "forecast.");
  }
  return notes;
}

std::unique_ptr<RunEnding> train_lstm(const World& world, const Arguments& arguments) {
  TrainingOptions options = default_options(model_kind("lstm"));
  LstmOptions lstm;
  Flags flags("train_lstm", kDescription, kExamples);
  add_data_flags(flags, options.data);
  add_regression_flags(flags, options.data);
  add_horizon_flag(flags, options.data);
  add_gap_flag(flags, options.data);
  add_built_in_flags(flags, options.data);
  add_layout_flag(flags, options.data.table);
  add_model_flags(flags, lstm);
  add_training_flags(flags, options);
  if (!parse_trainer_command(world, arguments, {"lstm"}, flags, options)) return nullptr;
  [[maybe_unused]] const std::future<void> opening = start_opening_gpu(world, options.platform.placement);

  if (options.data.train) suit_defaults_to_files(flags, lstm, options.data);
  options.data.target_per_step = lstm.pooling == Pooling::none;
  lstm.seed = options.data.seed;

  SequenceData data;
  world.agree([&] {
    check_training_flags(flags, options);
    check_forecast_flags(flags, options.data);
    if (options.data.horizon > 0 && lstm.pooling == Pooling::none)
      throw InputError("--horizon makes one forecast from each window, so --pool must be last or mean");
    data = load_sequence_data(options.data);
  });
  if (data.rules) options.data.window = data.rules->window;
  if (data.shape().target_per_step) lstm.pooling = Pooling::none;
  Platform platform(world, options.platform_options());
  std::optional<Model> model;
  world.agree([&] { model.emplace(define_model(lstm), data.shape(), platform.build_target()); });
  ModelTraining training = usual_training(platform, *model, options.mistakes);
  for (std::string& note : notes_on_model(lstm, options.data)) training.notes.push_back(std::move(note));
  Console console(flags, options, platform, *model, data);
  TrainingRun run(platform, *model, data, options, training, console);
  return train(run);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) { return lockstep::run_trainer_main(argc, argv, lockstep::train_lstm); }
