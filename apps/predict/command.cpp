#include "apps/predict/command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "apps/cli/data_flags.hpp"
#include "apps/cli/training_flags.hpp"
#include "apps/predict/saved_model.hpp"
#include "engine/io/json.hpp"
#include "engine/io/plural.hpp"
#include "engine/predict/output_file.hpp"
#include "engine/predict/predict.hpp"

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

std::string report(const Options& options, const PredictionResult& result, Task task) {
  const double mean = result.score_sum / static_cast<double>(std::max<Index>(result.scored, 1));
  const bool classify = task == Task::classify;
  if (options.json) {
    Json json{{"format", 1}, {"out", options.out->string()}, {"count", result.count}, {"scored", result.scored}};
    if (result.scored > 0) json[classify ? "accuracy" : "rmse"] = classify ? mean : std::sqrt(mean);
    json["data"] = result.descriptions;
    json["notes"] = result.notes;
    return json_text(json);
  }
  std::string text;
  for (const std::string& line : result.descriptions) text += fmt::format("Data        {}\n", line);
  for (const std::string& note : result.notes) text += fmt::format("Note        {}\n", note);
  if (result.scored > 0) {
    text += fmt::format(
        "Score       {} on {} with a target\n",
        classify ? fmt::format("accuracy {:.2f}%", 100 * mean) : fmt::format("RMSE {:.5g}", std::sqrt(mean)),
        counted(result.scored, "row"));
  }
  return text + fmt::format("Saved {} in {}\n", counted(result.count, "prediction"), options.out->string());
}

void predict_alone(Options options) {
  if (!options.model || !options.file || !options.out)
    throw InputError("predict needs --model RUN, --data FILE and --out FILE; see --help");
  SavedModel saved(*options.model);
  const ArrayFiles& arrays = options.data.train_arrays;
  check_output_file(setting::kOut, *options.out, {{options.file, saved.path(), arrays.targets, arrays.lengths}});
  const TrainedModel model{.recipe = saved.recipe(),
                           .shape = saved.shape(),
                           .takes_single_rows = saved.takes_single_rows(),
                           .build = [&](int longest, ImageSize, Platform& on) { return saved.build(longest, on); }};
  if (model.takes_single_rows && !options.platform.precision)
    options.platform.precision = Precision::fp32;  // as in train_mlp

  const World alone(MPI_COMM_SELF);
  Platform platform(alone, options.platform);
  print_now(report(options, predict_sequences({*options.file, *options.out, options.data}, model, platform),
                   model.shape.task));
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
