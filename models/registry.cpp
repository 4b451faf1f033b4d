#include "models/registry.hpp"

#include <algorithm>

#include "models/attention.hpp"
#include "models/conv.hpp"
#include "models/lstm.hpp"
#include "models/mlp.hpp"

namespace lockstep {
namespace {

template <class Options>
ModelDefinition restore(const ModelDescription& description, ImageSize /*size*/) {
  return define_model(Options::from(description));
}

ModelDefinition restore_conv(const ModelDescription& description, ImageSize size) {
  return define_model(ConvOptions::from(description, size));
}

constexpr std::array kKinds{
    ModelKind{.name = "lstm", .trainer = "train_lstm", .restore = restore<LstmOptions>},
    ModelKind{.name = "mlp",
              .trainer = "train_mlp",
              .samples = SampleKind::row,
              .precision = Precision::fp32,
              .gpu_steps = 30'001,
              .cpu_steps = 30'001,
              .restore = restore<MlpOptions>},
    ModelKind{
        .name = "conv", .trainer = "train_conv", .samples = SampleKind::image, .batch = 4, .restore = restore_conv},
    ModelKind{.name = "attention",
              .trainer = "train_attention",
              .reconstructs = true,
              .batch = 32,
              .built_in = {.inputs = 16, .max_length = 32},
              .cpu_steps = 800,
              .restore = restore<AttentionOptions>},
};

const ModelKind* find_by(std::string_view ModelKind::*field, std::string_view value) {
  const auto* kind = std::ranges::find(kKinds, value, field);
  return kind != kKinds.end() ? kind : nullptr;
}

}  // namespace

std::span<const ModelKind> model_kinds() { return kKinds; }
const ModelKind& model_kind(std::string_view name) {
  require(find_model_kind(name) != nullptr, "the model is a built-in one");
  return *find_model_kind(name);
}
const ModelKind* find_model_kind(std::string_view name) { return find_by(&ModelKind::name, name); }
const ModelKind* find_trainer(std::string_view program) { return find_by(&ModelKind::trainer, program); }

const ModelKind& kind_of(const Model& model) {
  const ModelKind* kind = find_model_kind(model.describe()["model"]);
  return kind != nullptr ? *kind : kKinds.front();
}

TrainingOptions default_options(const ModelKind& kind) {
  return {.data = {.built_in = kind.built_in,
                   .batch = kind.batch,
                   .target_per_step = kind.reconstructs,
                   .needs_targets = !kind.reconstructs,
                   .window = kind.samples == SampleKind::row ? 1 : 0,
                   .masks_targets = true},
          .platform = {.precision = kind.precision, .knows_fp16 = true}};
}

ModelTraining usual_training(Platform& platform, Model& model, const Mistakes& mistakes) {
  ModelTraining training{
      .make_stepper = std::bind_front(make_eager_stepper, mistakes, std::ref(platform), std::ref(model)),
      .gpu_steps = kind_of(model).gpu_steps,
      .cpu_steps = kind_of(model).cpu_steps};
  if (std::ranges::all_of(model.lstm_kernels(), &LstmKernelInUse::is_fastest)) return training;

  // The same model on the fastest kernels is built only if the diagnosis asks to time it.
  training.faster_kernel = {{setting::kLstmKernel, "auto"}};
  training.make_faster_stepper = [&, mistakes, copy = std::shared_ptr<Model>()](const StepperPlan& plan) mutable {
    ModelDefinition definition = model.definition();
    definition.lstm_kernel.reset();
    copy = std::make_shared<Model>(std::move(definition), model.data(), platform.build_target());
    copy->parameters().upload(download<float>(model.parameters().weights(), platform.compute()), platform.compute());
    return make_eager_stepper(mistakes, platform, *copy, plan);
  };
  return training;
}

}  // namespace lockstep
