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

#include <optional>

#include "engine/layers/linear.hpp"
#include "engine/layers/lstm.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep {

struct AttentionOptions {
  Index hidden = 64;                  // of each of the encoder's directions
  std::optional<LstmVariant> kernel;  // by default, for each LSTM the fastest that fits
};

class AttentionModel : public Model {
 public:
  // The weights are undefined until they are uploaded to parameters().
  AttentionModel(const AttentionOptions& options, const DataShape& data, Platform& platform);

  ParameterStore& parameters() override { return store_; }
  std::unique_ptr<ForwardPass> forward(const Batch& batch, const Context& context) override;
  void backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs, const Context& context,
                const GradientReady& ready) override;
  std::map<std::string, std::string> describe() const override;

  // The decoder is twice as wide, so it outgrows a kernel first.
  const LstmChoice& encoder_kernel() const { return encoder_.kernel; }
  const LstmChoice& decoder_kernel() const { return decoder_.kernel; }
  bool has_a_faster_kernel() const { return encoder_.could_be_faster || decoder_.could_be_faster; }

 private:
  struct Pass;
  struct Recurrence {
    LstmChoice kernel;
    bool could_be_faster = false;
    LstmLayer layer;
  };

  Recurrence make_recurrence(const std::string& name, const LstmShape& shape, Platform& platform);

  AttentionOptions options_;
  ParameterStore store_;
  Recurrence encoder_;
  Recurrence decoder_;
  Linear head_;
};

}  // namespace lockstep
