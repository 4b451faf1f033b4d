#include "apps/train/introduction.hpp"

#include <algorithm>

#include "models/registry.hpp"

namespace lockstep {

ModelIntroduction introduce(Platform& platform, Model& model, const TrainingOptions& options) {
  const ModelKind* const known = find_model_kind(model.describe()["model"]);
  const ModelKind kind = known != nullptr ? *known : ModelKind();
  const Mistakes& mistakes = options.diagnosis.mistakes;
  ModelIntroduction introduction{
      .description = model.definition().summary,
      .sample_noun = kind.samples == SampleKind::image ? "image"
                     : kind.samples == SampleKind::row ? "row"
                     : options.data.window > 0         ? "window"
                                                       : "sequence",
      .gpu_steps = kind.gpu_steps,
      .cpu_steps = kind.cpu_steps,
      .make_stepper = [&](const StepperPlan& plan) { return make_eager_stepper(mistakes, platform, model, plan); }};
  if (!model.lstm_kernels().empty()) introduction.lstm = model.lstm_kernels().back().choice;
  if (std::ranges::all_of(model.lstm_kernels(), &LstmKernelInUse::is_fastest)) return introduction;

  // The same model on the fastest kernels is built only if the diagnosis asks to time it.
  introduction.faster_kernel = {
      {"--lstm-kernel", "auto"}, [&, copy = std::shared_ptr<Model>()](const StepperPlan& plan) mutable {
        ModelDefinition definition = model.definition();
        definition.lstm_kernel.reset();
        copy = std::make_shared<Model>(std::move(definition), model.data(), platform.build_target());
        copy->parameters().upload(download<float>(model.parameters().weights(), platform.compute()),
                                  platform.compute());
        return make_eager_stepper(mistakes, platform, *copy, plan);
      }};
  return introduction;
}

}  // namespace lockstep
