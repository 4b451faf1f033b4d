// From an image to an image of the same size, through 3 x 3 convolutions with a ReLU between them. In PyTorch:
//
//   self.layers = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise(channels))
//
// To the engine an image is a sample of one row, channels last.
#pragma once

#include "engine/layers/conv.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"
#include "kernels/synthetic/images.hpp"

namespace lockstep {

struct ConvOptions {
  std::vector<Index> channels{1, 32, 32, 32, 1};  // from the input to the output
  ImageSize size;
  bool only_cudnn = false;
};

class ConvModel : public Model {
 public:
  // The weights are undefined until they are uploaded to parameters().
  ConvModel(ConvOptions options, Platform& platform);

  ParameterStore& parameters() override { return store_; }
  std::unique_ptr<ForwardPass> forward(const Batch& batch, const Context& context) override;
  void backward(const Batch& batch, ForwardPass& forward_pass, ConstMatrix d_outputs, const Context& context,
                const GradientReady& ready) override;
  std::map<std::string, std::string> describe() const override;

 private:
  struct Pass;

  ConstMatrix as_pixels(ConstMatrix images) const;

  ConvOptions options_;
  ParameterStore store_;
  std::unique_ptr<Convolver> convolver_;
  std::vector<Conv> layers_;
};

}  // namespace lockstep
