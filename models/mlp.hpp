// Linear layers with an activation between them. In PyTorch:
//
//   self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
#pragma once

#include "engine/layers/linear.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"
#include "kernels/activation/activation.hpp"

namespace lockstep {

struct MlpOptions {
  std::vector<Index> widths{3, 128, 3};  // from the inputs to the outputs
  Activation activation = Activation::none;

  // From what MlpModel::describe() wrote. Throws an InputError if that is damaged.
  static MlpOptions from(const std::map<std::string, std::string>& description);
};

class MlpModel : public Model {
 public:
  // The weights are undefined until they are uploaded to parameters().
  MlpModel(MlpOptions options, Platform& platform);

  ParameterStore& parameters() override { return store_; }
  std::unique_ptr<ForwardPass> forward(const Batch& batch, const Context& context) override;
  void backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs, const Context& context,
                const GradientReady& ready) override;
  std::map<std::string, std::string> describe() const override;

  const MlpOptions& options() const { return options_; }
  const std::vector<Linear>& layers() const { return layers_; }

 private:
  struct Pass;

  Tensor activated(Tensor sums, const Context& context) const;

  MlpOptions options_;
  ParameterStore store_;
  std::vector<Linear> layers_;
};

}  // namespace lockstep
