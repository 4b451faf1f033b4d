// An autoencoder of sequences. The decoder sees only the steps before the one it must give, and looks up the rest in
// what the encoder made of the whole sequence. In PyTorch, for one sequence x with a row a step:
//
//   self.encoder = nn.LSTM(inputs, hidden, bidirectional=True)
//   self.decoder = nn.LSTM(inputs, 2 * hidden)
//   self.head = nn.Linear(4 * hidden, inputs)
//
//   memory, queries = self.encoder(x)[0], self.decoder(pad(x, (0, 0, 1, -1)))[0]
//   context = (queries @ memory.T / (2 * hidden) ** 0.5).softmax(-1) @ memory
//   return self.head(torch.cat([queries, context], -1))
#pragma once

#include "engine/layers/model.hpp"

namespace lockstep {

struct AttentionOptions {
  Index hidden = 64;                  // of each of the encoder's directions
  std::optional<LstmVariant> kernel;  // by default, for each LSTM the fastest that fits

  static AttentionOptions from(const ModelDescription& description);
};

// Its LSTM kernels are the encoder's and then the decoder's, which is twice as wide and so outgrows a kernel first.
ModelDefinition define_model(const AttentionOptions& options);

}  // namespace lockstep
