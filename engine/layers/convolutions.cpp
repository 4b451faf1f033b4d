#include <cmath>

#include "engine/layers/builder.hpp"
#include "kernels/conv/conv.hpp"

namespace lockstep {
namespace {

// PyTorch's nn.Conv2d(inputs, outputs, 3, padding=1), and the ReLU that follows it if the shape has one. Its x and y
// have a row an image, while the kernels take a row a pixel.
class Convolution final : public Layer {
 public:
  Convolution(const ConvShape& shape, Parameter weight, Parameter bias, std::shared_ptr<Convolver> convolver)
      : shape_(shape), weight_(weight), bias_(bias), convolver_(std::move(convolver)) {}

  void forward(LayerPass& pass, const Context& context) const override {
    const ConvShape shape = shape_for(pass.x);
    pass.y = context.tensor(shape.relu ? pass.x.dtype : DType::f32, pass.x.rows, pixels() * shape.outputs);
    const Buffer scratch = context.buffer(convolver_->scratch_bytes(shape));
    convolver_->forward(
        {shape, by_pixel(pass.x), weight_.operand(), bias_.operand(), by_pixel(pass.y.view()), scratch.bytes()});
  }

  Tensor backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const override {
    const ConvShape shape = shape_for(pass.x);
    BiasReluBackward through_relu{.dy = by_pixel(dy), .d_bias = bias_.gradient(), .accumulate = context.accumulate};
    Tensor dz;
    if (shape.relu) {
      dy = dz = pass.writable(dy, context);
      through_relu.y = by_pixel(pass.y.view());
      through_relu.dz = by_pixel(dz.view());
    }
    launch(through_relu, context.stream);
    pass.y = {};  // so that dx can have its memory
    Tensor dx = wants_dx ? context.tensor(pass.x.dtype, pass.x.rows, pass.x.cols) : Tensor();
    const Buffer scratch = context.buffer(convolver_->scratch_bytes(shape));
    convolver_->backward({shape, by_pixel(pass.x), weight_.operand(), by_pixel(dy),
                          wants_dx ? by_pixel(dx.view()) : Matrix(), weight_.gradient(), context.accumulate,
                          scratch.bytes()});
    return dx;
  }

 private:
  Index pixels() const { return Index{shape_.height} * shape_.width; }

  template <class View>
  View by_pixel(View images) const {
    return images.reshaped(images.rows * pixels(), images.cols / pixels());
  }

  ConvShape shape_for(ConstMatrix x) const {
    ConvShape shape = shape_;
    shape.images = static_cast<int>(x.rows);
    return shape;
  }

  ConvShape shape_;
  Parameter weight_;
  Parameter bias_;
  std::shared_ptr<Convolver> convolver_;
};

}  // namespace

void ModelBuilder::add_convolutions(const std::string& name, const std::vector<Index>& channels, ImageSize size,
                                    bool only_cudnn) {
  const std::shared_ptr<Convolver> convolver = make_convolver(target_.context.stream, only_cudnn);
  for (std::size_t depth = 0; depth + 1 < channels.size(); ++depth) {
    const ConvShape shape{.height = size.height,
                          .width = size.width,
                          .inputs = static_cast<int>(channels[depth]),
                          .outputs = static_cast<int>(channels[depth + 1]),
                          .precision = precision(),
                          .relu = depth + 2 < channels.size()};
    const std::string layer = name + "." + std::to_string(depth);
    const float bound = 1 / std::sqrt(static_cast<float>(kTaps * shape.inputs));
    const Parameter weight =
        parameter(layer + ".weight", {shape.outputs, shape.inputs, kWindowSide, kWindowSide}, bound);
    const Parameter bias = parameter(layer + ".bias", {shape.outputs}, bound);
    add(std::make_unique<Convolution>(shape, weight, bias, convolver));
  }
}

}  // namespace lockstep
