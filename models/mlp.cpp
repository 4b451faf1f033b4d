#include "models/mlp.hpp"

#include "models/description.hpp"

namespace lockstep {

ModelDefinition define_model(const MlpOptions& options) {
  const auto build = [options](ModelBuilder& model) {
    const std::vector<Index>& widths = options.widths;
    for (std::size_t depth = 0; depth + 1 < widths.size(); ++depth) {
      model.add_linear("layers." + std::to_string(depth), widths[depth], widths[depth + 1],
                       depth + 2 < widths.size() ? options.activation : Activation::none);
    }
  };
  return {
      .build = build,
      .description = {{"model", "mlp"},
                      {"widths", format_widths(options.widths)},
                      {"activation", name_of(options.activation)}},
      .summary = fmt::format("MLP {}, {}", format_widths(options.widths, "-"),
                             options.activation == Activation::none ? "no activation" : name_of(options.activation)),
      .size_settings = {setting::kWidths}};
}

MlpOptions MlpOptions::from(const ModelDescription& description) {
  return {widths_in(description, "widths"), choice_in(description, "activation", kActivations)};
}

}  // namespace lockstep
