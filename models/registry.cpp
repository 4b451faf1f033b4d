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
    ModelKind{.name = "conv", .trainer = "train_conv", .samples = SampleKind::image, .restore = restore_conv},
    ModelKind{.name = "attention",
              .trainer = "train_attention",
              .reconstructs = true,
              .cpu_steps = 800,
              .restore = restore<AttentionOptions>},
};

const ModelKind* find_by(std::string_view ModelKind::*field, std::string_view value) {
  const auto* kind = std::ranges::find(kKinds, value, field);
  return kind != kKinds.end() ? kind : nullptr;
}

}  // namespace

std::span<const ModelKind> model_kinds() { return kKinds; }
const ModelKind* find_model_kind(std::string_view name) { return find_by(&ModelKind::name, name); }
const ModelKind* find_trainer(std::string_view program) { return find_by(&ModelKind::trainer, program); }

}  // namespace lockstep
