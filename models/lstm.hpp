// A stack of LSTM or GRU layers, pooling, and a linear head. In PyTorch:
//
//   self.lstm = nn.LSTM(inputs, hidden, layers, dropout=dropout, bidirectional=...)      or self.gru = nn.GRU(...)
//   self.head = nn.Linear(directions * hidden, outputs)
#pragma once

#include "engine/layers/model.hpp"

namespace lockstep {

struct LstmOptions {
  Index hidden = 512;
  int layers = 3;
  int directions = 2;
  float dropout = 0;  // between recurrent layers
  Pooling pooling = Pooling::none;
  std::optional<LstmVariant> kernel;  // by default the fastest that fits
  std::uint64_t seed = 0;
  CellKind cell = CellKind::lstm;

  static LstmOptions from(const ModelDescription& description);
};

ModelDefinition define_model(const LstmOptions& options);

}  // namespace lockstep
