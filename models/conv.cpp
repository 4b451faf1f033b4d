#include "models/conv.hpp"

#include "models/description.hpp"

namespace lockstep {

ModelDefinition define_model(const ConvOptions& options) {
  const auto build = [options](ModelBuilder& model) {
    model.add_convolutions("layers", options.channels, options.size, options.only_cudnn);
  };
  return {.build = build,
          .description = {{"model", "conv"}, {"channels", format_widths(options.channels)}},
          .summary = fmt::format("3 x 3 convolutions {}, ReLU between", format_widths(options.channels, "-")),
          .size_settings = {setting::kChannels}};
}

ConvOptions ConvOptions::from(const ModelDescription& description, ImageSize size) {
  return {widths_in(description, "channels"), size};
}

}  // namespace lockstep
