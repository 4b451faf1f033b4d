#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "apps/cli/forecast_flags.hpp"
#include "apps/cli/spelling.hpp"
#include "apps/cli/training_flags.hpp"
#include "apps/commands.hpp"
#include "engine/io/files.hpp"
#include "engine/io/json.hpp"
#include "engine/io/plural.hpp"
#include "engine/predict/predict.hpp"
#include "models/saved_model.hpp"

namespace lockstep::predict {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDescription =
    "Applies a trained model to a file. It writes a row for each sequence, window or step, or an image for each "
    "image.\n"
    "A model that was trained with --horizon forecasts past the end of the file.\n"
    "The prediction of an autoencoder is the reconstruction error.\n"
    "The file is read as the training file was, so it needs the flags below only where it differs.\n";

constexpr const char* kExamples =
    "Example:\n"
    "  lockstep predict --model runs/turbines --data today.csv --out predictions.csv\n\n"
    "Exit status: 0 done, 2 bad flags or input, anything else a failure.";

struct Options {
  std::optional<fs::path> model;
  std::optional<fs::path> file;
  std::optional<fs::path> out;
  std::optional<ImageLayout> layout;
  DataOptions data;
  PlatformOptions platform{.knows_fp16 = true};
  bool backtest = false;
  bool json = false;
};

void add_flags(Flags& flags, Options& options) {
  flags.path("--model", options.model, "RUN", "A run's folder, or its model.safetensors");
  flags.paths("--data", options.file, options.data.further_train,
              "Files or a folder, as for --train. It needs no targets; any that it has are scored");
  flags.path("--out", options.out, "FILE", "The CSV file to write, or for images the .npy file");
  flags.toggle("--backtest", options.backtest, true, "Forecast from every origin in the file, beside the truth");
  flags.integer("--batch", options.data.batch, 1, kLargestBatch,
                fmt::format("Samples at a time ({}, or {} images)", options.data.batch, model_kind("conv").batch));
  flags.toggle("--json", options.json, true, "Print the result as JSON, and nothing else");
  flags.group("Reading");
  flags.path("--data-lengths", options.data.train_arrays.lengths, "FILE", "For a .npy array, each sequence's steps");
  flags.path("--data-targets", options.data.train_arrays.targets, "FILE", "For a .npy array, targets to score against");
  add_layout_flag(flags, options.layout);
  add_gap_flag(flags, options.data);
  add_reading_flags(flags, options.data);
  add_hardware_flags(flags, options.platform);
}

std::string report(const Options& options, const PredictionResult& result, Task task, const char* noun) {
  const auto scored = static_cast<double>(std::max<Index>(result.scored, 1));
  const double mean = result.score_sum / scored;
  const bool classify = task == Task::classify;
  if (options.json) {
    Json json{{"format", 1}, {"out", options.out->string()}, {"count", result.count}, {"scored", result.scored}};
    if (result.scored > 0) json[classify ? "accuracy" : "rmse"] = classify ? mean : std::sqrt(mean);
    if (result.naive_sum) json["naive_rmse"] = std::sqrt(*result.naive_sum / scored);
    if (result.covered_sum) json["coverage"] = *result.covered_sum / scored;
    json["data"] = json_list(result.descriptions, spell_settings);
    json["notes"] = json_list(result.notes, spell_settings);
    return json_text(json);
  }
  std::string text;
  for (const std::string& line : result.descriptions) text += fmt::format("Data        {}\n", spell_settings(line));
  for (const std::string& note : result.notes) text += fmt::format("Note        {}\n", spell_settings(note));
  if (result.scored > 0) {
    text += fmt::format(
        "Score       {} on {} with a target\n",
        classify ? fmt::format("accuracy {:.2f}%", 100 * mean) : fmt::format("RMSE {:.5g}", std::sqrt(mean)),
        counted(result.scored, noun));
  }
  if (result.naive_sum)
    text += fmt::format("Naive       RMSE {:.5g}, by repeating the last known value\n",
                        std::sqrt(*result.naive_sum / scored));
  if (result.covered_sum)
    text += fmt::format("Interval    covers {:.1f}% of the targets\n", 100 * *result.covered_sum / scored);
  return text + fmt::format("Saved {} in {}\n", counted(result.count, "prediction"), options.out->string());
}

// A flag for another kind of data would silently do nothing.
void check_flags_apply(const Flags& flags, const ModelKind& kind) {
  const std::string why = fmt::format("does not apply to a model from {}; leave it out", kind.trainer);
  if (kind.samples != SampleKind::image) flags.reject({"--layout"}, why);
  if (kind.reconstructs) flags.reject({"--data-targets"}, why);
  if (kind.samples != SampleKind::image) return;
  flags.reject({"--data-lengths", "--max-gap", "--missing", "--window", "--exact-labels", "--channels-first", "--id",
                "--time", "--target", "--drop", "--categorical", "--known", "--static", "--missing-value",
                "--separator", "--decimal", "--dates", "--header"},
               why);
}

void predict_alone(const Flags& flags, Options options) {
  if (!options.model || !options.file || !options.out)
    throw InputError("predict needs --model RUN, --data FILE and --out FILE; see --help");
  const SavedModel model = load_saved_model(*options.model);
  const ModelKind& kind = *model.kind;
  const bool images = kind.samples == SampleKind::image;
  check_flags_apply(flags, kind);
  check_reading_flags(flags);
  const bool forecasts = model.recipe.rules.samples.horizon > 0;
  if (!forecasts)
    flags.reject({"--backtest"},
                 "is for a model that was trained with --horizon; without it, every window is predicted");
  if (images && !options.data.further_train.empty()) throw InputError("--data takes one array of images");
  check_output_file(setting::kOut, *options.out,
                    {files_to_read(options.data, {options.file, model.path}), images ? ".npy" : ""});
  if (images && !flags.given("--batch")) options.data.batch = kind.batch;
  if (!options.platform.precision) options.platform.precision = kind.precision;

  const World alone(MPI_COMM_SELF);
  Platform platform(alone, options.platform);
  const PredictOptions job{*options.file, *options.out, options.layout, options.data, options.backtest};
  const PredictionResult result = (images      ? predict_images
                                   : forecasts ? predict_forecasts
                                               : predict_sequences)(job, model, platform);
  print_verbatim(report(options, result, model.shape.task, images ? "image" : "row"));
}

}  // namespace

void run_command(const World& world, const Arguments& arguments) {
  Options options;
  Flags flags("lockstep predict", kDescription, kExamples);
  add_flags(flags, options);
  if (!flags.parse(world, arguments)) return;
  world.agree([&] {
    if (world.is_root()) predict_alone(flags, options);
  });
}

}  // namespace lockstep::predict
