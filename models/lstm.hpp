// A stack of LSTM layers, pooling, and a linear head. In PyTorch:
//
//   self.lstm = nn.LSTM(inputs, hidden, layers, dropout=dropout, bidirectional=...)
//   self.head = nn.Linear(directions * hidden, outputs)
#pragma once

#include <optional>

#include "engine/layers/linear.hpp"
#include "engine/layers/lstm.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"
#include "kernels/lstm/variants.hpp"
#include "kernels/pool/pool.hpp"

namespace lockstep {

struct LstmOptions {
  Index hidden = 512;
  int layers = 3;
  int directions = 2;
  float dropout = 0;  // between LSTM layers
  Pooling pooling = Pooling::none;
  std::optional<LstmVariant> kernel;  // by default the fastest that fits
  std::uint64_t seed = 0;
};

class LstmModel : public Model {
 public:
  // The weights are undefined until they are uploaded to parameters().
  LstmModel(const LstmOptions& options, const DataShape& data, Platform& platform);

  ParameterStore& parameters() override { return store_; }
  std::unique_ptr<ForwardPass> forward(const Batch& batch, const Context& context) override;
  void backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs, const Context& context,
                const GradientReady& ready) override;
  std::map<std::string, std::string> describe() const override;

  const LstmChoice& kernel() const { return kernel_; }
  bool has_a_faster_kernel() const { return has_a_faster_kernel_; }

 private:
  struct Pass;

  bool drops_input_of(int depth, const Context& context) const;
  void drop(const Batch& batch, int depth, ConstMatrix from, Matrix to, const Context& context) const;

  LstmOptions options_;
  ParameterStore store_;
  LstmChoice kernel_;
  bool has_a_faster_kernel_ = false;
  std::vector<LstmLayer> layers_;
  std::optional<Linear> head_;
};

}  // namespace lockstep
