// Trains an autoencoder of sequences, with attention. It runs as train_lstm does; docs/attention.md has the model.
#include <fmt/format.h>

#include <algorithm>

#include "apps/cli/console.hpp"
#include "apps/cli/trainer_command.hpp"
#include "apps/cli/trainer_main.hpp"
#include "apps/cli/training_flags.hpp"
#include "engine/data/prepare/sequence_data.hpp"
#include "engine/io/files.hpp"
#include "engine/run/model_file.hpp"
#include "engine/train/reconstruction.hpp"
#include "models/attention.hpp"
#include "models/registry.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDescription =
    "Trains an autoencoder of variable-length sequences: two LSTMs joined by attention. The data needs no targets.\n"
    "The result is the same on any number of ranks. Defaults are in parentheses.\n";

constexpr const char* kExamples =
    "Examples:\n"
    "  train_attention --lengths full\n"
    "  mpirun -np 2 train_attention --train TRAIN.ts --valid TEST.ts --out RUN --errors errors.csv\n"
    "  train_attention --train NEW.ts --init RUN/model.safetensors --steps 0 --errors errors.csv\n\n"
    "Exit status: 0 done, 2 bad flags or input, anything else a failed run.";

void add_workload_flags(Flags& flags, SyntheticOptions& sizes) {
  flags.group("Built-in workload");
  flags.integer("--inputs", sizes.inputs, 1, kLargestWidth, "Values a time step (16)");
  flags.choice("--lengths", sizes.lengths, length_choices(),
               "batch..1, max..20, all max, or drawn from 20..max (ramp)");
  flags.integer("--max-length", sizes.max_length, 1, kLongestBuiltInSequence, "For all but ramp (32)");
}

void add_model_flags(Flags& flags, AttentionOptions& model, std::optional<fs::path>& errors) {
  flags.group("Model");
  flags.integer("--hidden", model.hidden, 1, kLargestWidth / 2,
                "Encoder units a direction; the decoder has twice as many (64)");
  flags.choice("--lstm-kernel", model.kernel, auto_or(kLstmVariants),
               "The fastest that fits the GPU and each LSTM (auto)");
  flags.path("--errors", errors, "FILE", "At the end, write each sequence's reconstruction error to this CSV file");
}

// Before the first step, so that a long run does not end in a file that cannot be written.
void check_errors_file(const fs::path& path, const TrainingOptions& options, const Platform& platform) {
  if (!options.data.train) throw InputError("--errors needs --train: the built-in workload has no sequences to name");
  if (platform.rehearsal()) throw InputError("--errors needs a trained model, which --rehearse does not make");
  if (!platform.world().is_root()) return;
  check_output_file(setting::kErrors, path,
                    {files_to_read(options.data, {options.init, options.fine_tune}), ".csv", options.out});
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  std::error_code absent;
  return fs::weakly_canonical(fs::absolute(file), absent) ==
         fs::weakly_canonical(fs::absolute(folder / file.filename()), absent);
}

// For a run that only scores. Scaled by its own mean and spread, a file of anomalies would look normal.
void follow_saved_model(const Flags& flags, const fs::path& path, AttentionOptions& model, DataOptions& data) {
  const TensorFile saved = read_safetensors(path);
  if (data.train) data.recipe = data_recipe_in(saved, path);
  const auto weights = saved.tensors.find("encoder.weight_hh_l0");
  if (flags.given("--hidden") || weights == saved.tensors.end() || weights->second.shape.size() != 2) return;
  model.hidden = std::clamp<Index>(weights->second.shape[1], 1, kLargestWidth / 2);
}

std::unique_ptr<RunEnding> train_attention(const World& world, const Arguments& arguments) {
  TrainingOptions options = default_options(model_kind("attention"));
  AttentionOptions attention;
  std::optional<fs::path> errors;
  Flags flags("train_attention", kDescription, kExamples);
  add_data_flags(flags, options.data);
  add_layout_flag(flags, options.data.table);
  add_workload_flags(flags, options.data.built_in);
  add_model_flags(flags, attention, errors);
  add_training_flags(flags, options);
  if (!parse_trainer_command(world, arguments, {"attention"}, flags, options)) return nullptr;
  [[maybe_unused]] const std::future<void> opening = start_opening_gpu(world, options.platform.placement);

  SequenceData data;
  world.agree([&] {
    check_training_flags(flags, options);
    if (options.init && options.steps == 0) follow_saved_model(flags, *options.init, attention, options.data);
    data = options.data.train ? load_sequence_data(options.data) : built_in_waves(options.data);
  });
  Platform platform(world, options.platform_options());
  std::optional<Model> model;
  world.agree([&] {
    if (errors) check_errors_file(*errors, options, platform);
    model.emplace(define_model(attention), data.shape(), platform.build_target());
  });

  ModelTraining training = usual_training(platform, *model, options.mistakes);
  if (const LstmVariant encoder = model->lstm_kernels().front().choice.variant;
      encoder != model->lstm_kernels().back().choice.variant) {
    training.notes.push_back(
        fmt::format("That is the decoder's kernel. The encoder is half as wide, and runs on {}.", name_of(encoder)));
  }
  const bool in_run_folder = errors && options.out && lies_in(*errors, *options.out);
  const auto save_errors = [&](const fs::path& folder) {
    std::string text;
    world.or_abort([&] { text = reconstruction_errors(platform, *model, data, options.micro_batches); });
    world.agree([&] {
      if (world.is_root()) write_file_atomically(in_run_folder ? folder / errors->filename() : *errors, text);
    });
  };
  if (errors) training.after_training = save_errors;
  Console console(flags, options, platform, *model, data);
  TrainingRun run(platform, *model, data, options, training, console);
  return train(run);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) { return lockstep::run_trainer_main(argc, argv, lockstep::train_attention); }
