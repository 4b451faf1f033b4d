#include "models/lstm.hpp"

#include "models/description.hpp"

namespace lockstep {

ModelDefinition define_model(const LstmOptions& options) {
  const auto build = [options](ModelBuilder& model) {
    const auto add_layers = options.cell == CellKind::gru ? &ModelBuilder::add_gru : &ModelBuilder::add_lstm;
    (model.*add_layers)(name_of(options.cell), model.data().inputs, options.hidden, options.layers, options.directions,
                        options.dropout);
    model.add_pool(options.pooling);
    model.add_linear("head", options.directions * options.hidden, model.data().outputs, Activation::none);
  };
  ModelDescription description{{"model", "lstm"},
                               {"hidden", std::to_string(options.hidden)},
                               {"layers", std::to_string(options.layers)},
                               {"directions", std::to_string(options.directions)},
                               {"pool", name_of(options.pooling)}};
  // A file that names no cell has an LSTM.
  if (options.cell != CellKind::lstm) description["cell"] = name_of(options.cell);
  return {.build = build,
          .description = description,
          .summary = fmt::format("{} {}, {} x {}, pool {}", options.directions == 2 ? "bidirectional" : "forward",
                                 options.cell == CellKind::gru ? "GRU" : "LSTM", options.layers, options.hidden,
                                 name_of(options.pooling)),
          .size_settings = {setting::kHidden, setting::kLayers, setting::kUnidirectional, setting::kCell},
          .seed = options.seed,
          .lstm_kernel = options.kernel};
}

LstmOptions LstmOptions::from(const ModelDescription& description) {
  return {.hidden = size_in(description, "hidden", kLargestWidth),
          .layers = static_cast<int>(size_in(description, "layers", kMostStackedLayers)),
          .directions = static_cast<int>(size_in(description, "directions", 2)),
          .pooling = choice_in(description, "pool", std::array{Pooling::mean, Pooling::last, Pooling::none}),
          .cell = description.contains("cell")
                      ? choice_in(description, "cell", std::array{CellKind::lstm, CellKind::gru})
                      : CellKind::lstm};
}

}  // namespace lockstep
