#include "apps/predict/command.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "apps/cli/data_flags.hpp"
#include "apps/cli/training_flags.hpp"
#include "apps/predict/saved_model.hpp"
#include "engine/data/prepare/description.hpp"
#include "engine/io/files.hpp"
#include "engine/io/json.hpp"
#include "engine/io/plural.hpp"
#include "engine/predict/prediction_file.hpp"

namespace lockstep::predict {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDescription =
    "Applies a model from train_lstm or train_mlp to a file, and writes a row for each sequence, window or step.\n"
    "The file is read as the training file was, so it needs the flags below only where it differs.\n";

constexpr const char* kExamples =
    "Example:\n"
    "  lockstep predict --model runs/turbines --data today.csv --out predictions.csv\n\n"
    "Exit status: 0 done, 2 bad flags or input, anything else a failure.";

struct Options {
  std::optional<fs::path> model;
  std::optional<fs::path> file;
  std::optional<fs::path> out;
  DataOptions data;
  PlatformOptions platform;
  bool json = false;
};

void add_flags(Flags& flags, Options& options) {
  flags.path("--model", options.model, "RUN", "A run's folder, or its model.safetensors");
  flags.path("--data", options.file, "FILE",
             "A table, .ts file or .npy array. It needs no targets; any that it has are scored");
  flags.path("--out", options.out, "FILE", "The CSV file to write");
  flags.integer("--batch", options.data.batch, 1, kLargestBatch,
                fmt::format("Samples at a time ({})", options.data.batch));
  flags.toggle(
      "--json", [&options] { options.json = true; }, "Print the result as JSON, and nothing else");
  flags.group("Reading");
  flags.path("--data-lengths", options.data.train_arrays.lengths, "FILE", "For a .npy array, each sequence's steps");
  flags.path("--data-targets", options.data.train_arrays.targets, "FILE", "For a .npy array, targets to score against");
  add_reading_flags(flags, options.data);
  add_hardware_flags(flags, options.platform);
}

// Before the work, and so that the predictions never replace what they were made from.
void check_out(const Options& options, const SavedModel& saved) {
  const fs::path& out = *options.out;
  const auto fail = [&](const std::string& problem) {
    throw InputError(fmt::format("--out {}: {}; choose another file", out.string(), problem));
  };
  std::error_code absent;
  const ArrayFiles& arrays = options.data.train_arrays;
  for (const std::optional<fs::path>& input :
       {options.file, std::optional(saved.path()), arrays.targets, arrays.lengths}) {
    if (input && fs::equivalent(out, *input, absent)) fail("predict reads it");
  }
  if (fs::exists(out, absent) && !fs::is_regular_file(out, absent)) fail("it is not a plain file");
  const fs::path folder = fs::absolute(out).parent_path();
  if (access((folder / "").c_str(), W_OK) != 0)
    fail(fmt::format("the folder {} is missing, or cannot be written in", folder.string()));
}

ReadOptions read_options(const Options& options, const SavedModel& saved) {
  const DataOptions& data = options.data;
  return following(saved.recipe(),
                   {.table = data.table,
                    .arrays = data.train_arrays,
                    .array_flags = "--data-",
                    .channels_first = data.channels_first,
                    .prefer_step_targets = saved.shape().target_per_step,
                    .targets = TargetUse::optional,
                    .exact_labels = data.exact_labels,
                    .missing = data.missing,
                    .window = data.window,
                    .keep_times = true},
                   *options.file);
}

void check_fit(DataFile& file, const SavedModel& saved) {
  const DataShape& shape = saved.shape();
  SequenceSet& set = file.set;
  if (set.inputs.cols != shape.inputs) {
    throw InputError(fmt::format(
        "{} has {}, but the model takes {}{}", set.path.string(), counted(set.inputs.cols, "channel"), shape.inputs,
        set.is_table ? "; name the columns that are not inputs with --id, --time, --target and --drop" : ""));
  }
  if (set.targets.cols > 0 &&
      (set.task != shape.task || (set.task == Task::regress && set.targets.cols != shape.outputs))) {
    file.notes.push_back(fmt::format("{}: its targets are of another kind than the model's, so they are not scored.",
                                     set.path.string()));
    set.targets = {};
  }
}

std::string report(const Options& options, Index rows, const PredictionFile& written,
                   const std::vector<std::string>& descriptions, const std::vector<std::string>& notes) {
  if (options.json) {
    Json json{{"format", 1}, {"out", options.out->string()}, {"count", rows}, {"scored", written.scored}};
    if (written.accuracy) json["accuracy"] = *written.accuracy;
    if (written.rmse) json["rmse"] = *written.rmse;
    json["data"] = descriptions;
    json["notes"] = notes;
    return json_text(json);
  }
  std::string text;
  for (const std::string& line : descriptions) text += fmt::format("Data        {}\n", line);
  for (const std::string& note : notes) text += fmt::format("Note        {}\n", note);
  const std::string targets = counted(written.scored, "row");
  if (written.accuracy)
    text += fmt::format("Score       accuracy {:.2f}% on {} with a target\n", 100 * *written.accuracy, targets);
  if (written.rmse) text += fmt::format("Score       RMSE {:.5g} on {} with a target\n", *written.rmse, targets);
  return text + fmt::format("Saved {} in {}\n", counted(rows, "prediction"), options.out->string());
}

void predict_alone(Options options) {
  if (!options.model || !options.file || !options.out)
    throw InputError("predict needs --model RUN, --data FILE and --out FILE; see --help");
  SavedModel saved(*options.model);
  check_out(options, saved);
  const ReadOptions read = read_options(options, saved);
  DataFile file = read_data_file(*options.file, read);
  check_fit(file, saved);

  const Selection all = Selection::all_of(std::make_shared<SequenceSet>(std::move(file.set)));
  StoredSource source({all, read.window, WindowTargets::none}, saved.shape(), BatchTargets::none,
                      saved.recipe().normalization, options.data.batch, std::nullopt);
  if (const std::optional<std::string> note = note_on_short_sequences(all, source.samples()))
    file.notes.push_back(*note);
  if (saved.takes_single_rows()) {
    if (source.shape().longest > 1) throw InputError("an MLP takes single rows, so --window must be 1");
    if (!options.platform.precision) options.platform.precision = Precision::fp32;  // as in train_mlp
  }

  const World alone(MPI_COMM_SELF);
  Platform platform(alone, options.platform);
  const std::unique_ptr<Model> model = saved.build(source.shape().longest, platform);
  const Outputs outputs = run_model(platform, *model, source);
  const PredictionFile written = make_prediction_file(outputs, *all.set, saved.recipe());
  write_file_atomically(*options.out, written.text);
  print_now(
      report(options, std::ssize(outputs.items), written, describe_file(file, all, source.samples()), file.notes));
}

}  // namespace

void run_command(const World& world, const Arguments& arguments) {
  Options options;
  Flags flags("lockstep predict", kDescription, kExamples);
  add_flags(flags, options);
  if (!flags.parse(world, arguments)) return;
  world.agree([&] {
    if (world.is_root()) predict_alone(options);
  });
}

}  // namespace lockstep::predict
