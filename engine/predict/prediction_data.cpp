#include "engine/predict/prediction_data.hpp"

#include <fmt/format.h>

#include "engine/data/prepare/description.hpp"
#include "engine/data/prepare/usable_rows.hpp"
#include "engine/io/plural.hpp"

namespace lockstep::predict {
namespace {

DataOptions with_recipe(DataOptions data, const TrainedModel& model) {
  data.recipe = model.recipe;
  return data;
}

ReadOptions read_options(const PredictOptions& options, const TrainedModel& model) {
  ReadOptions read = read_options_for(with_recipe(options.reading, model), options.data);
  read.array_settings = {setting::kDataTargets, setting::kDataLengths};
  read.prefer_step_targets = model.shape.target_per_step;
  read.targets = model.is_autoencoder ? TargetUse::ignored : TargetUse::optional;
  read.keep_times = !read.forecasts;
  return read;
}

void forget_other_targets(DataFile& file, const TrainedModel& model) {
  SequenceSet& set = file.set;
  const Index values = std::ssize(model.recipe.normalization.targets.mean);
  if (set.targets.cols == 0 ||
      (set.task == model.shape.task && (set.task == Task::classify || set.targets.cols == values)))
    return;
  file.notes.push_back(
      fmt::format("{}: its targets are of another kind than the model's, so they are not scored.", set.path.string()));
  set.targets = {};
}

}  // namespace

PredictionData::PredictionData(const PredictOptions& options, const TrainedModel& model)
    : model_(model),
      batch_(options.reading.batch),
      read_(read_options(options, model)),
      rules_(sample_rules_for(with_recipe(options.reading, model))),
      file_(read_data_file(options.data, read_)) {
  forget_other_targets(file_, model);
  set_ = std::make_shared<SequenceSet>(std::move(file_.set));
  rows_ = select_usable_rows(set_, file_, read_, rules_);
}

void PredictionData::describe(const SampleList& samples, PredictionResult& result) {
  result.descriptions = describe_file(file_, rows_, samples);
  result.notes.insert(result.notes.begin(), file_.notes.begin(), file_.notes.end());
}

std::unique_ptr<StoredSource> PredictionData::make_source(SampleList samples, PredictionResult& result) {
  const Features features = make_features(*set_, rules_, result.notes);
  const Index inputs = features.known == rules_.known_inputs ? count_inputs(*set_, rules_) : set_->inputs.cols;
  if (inputs != model_.shape.inputs || features.targets != rules_.target_inputs) {
    const std::string remedy = fmt::format("; name the columns that are not inputs with {}, {}, {} and {}",
                                           setting::kId, setting::kTime, setting::kTarget, setting::kDrop);
    throw InputError(fmt::format("{} has {}, but the model takes {}{}", set_->path.string(), counted(inputs, "channel"),
                                 model_.shape.inputs, set_->is_table ? remedy : ""));
  }
  const Normalization& normalization = model_.recipe.normalization;
  for (std::string& note : moved_constant_notes(rows_, normalization.inputs, features))
    result.notes.push_back(std::move(note));
  const BatchTargets targets = model_.is_autoencoder ? BatchTargets::inputs : BatchTargets::none;
  return std::make_unique<StoredSource>(std::move(samples), model_.shape,
                                        make_sample_table(set_, targets, model_.shape, normalization, rules_), batch_,
                                        std::nullopt);
}

}  // namespace lockstep::predict
