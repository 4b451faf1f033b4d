// 3 x 3 convolutions with one pixel of zero padding, as PyTorch's nn.Conv2d(inputs, outputs, 3, padding=1).
//
// Images are channels last: a matrix with one row for each pixel, image after image and line after line. Then a pixel's
// channels are neighbours in memory, which is the order that tensor cores take them in.
#pragma once

#include <compare>
#include <span>

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

constexpr int kWindowSide = 3;
constexpr int kTaps = kWindowSide * kWindowSide;

struct ConvShape {
  int images = 0;
  int height = 0;
  int width = 0;
  int inputs = 0;
  int outputs = 0;
  Precision precision = Precision::fp32;
  bool relu = false;  // after the bias

  LOCKSTEP_HOST_DEVICE Index pixels() const { return Index{images} * height * width; }
  bool holds(ConstMatrix matrix, int channels) const {
    return matrix.rows == pixels() && matrix.cols == channels && matrix.contiguous();
  }
  bool takes(ConstMatrix x, ConstMatrix weight) const {
    return holds(x, inputs) && weight.rows == outputs && weight.cols == inputs * kTaps && weight.contiguous() &&
           x.dtype == operand_type(precision) && weight.dtype == x.dtype;
  }
  auto operator<=>(const ConvShape&) const = default;
};

// y = relu(x * weight + bias), or the same without the ReLU.
struct ConvForward {
  ConvShape shape;
  ConstMatrix x;
  ConstMatrix weight;  // [outputs, inputs x 3 x 3], in PyTorch's order
  ConstMatrix bias;    // in the operand type, like x and the weight
  Matrix y;            // in the operand type, or without a ReLU in fp32
  std::span<std::byte> scratch;

  void validate() const {
    require(shape.takes(x, weight) && shape.holds(y, shape.outputs) && bias.cols == shape.outputs &&
                bias.dtype == x.dtype && (y.dtype == x.dtype || !shape.relu),
            "ConvForward: the matrices fit the shape");
  }
};

// From dz, the gradient before the ReLU, to those of the weight and the input.
struct ConvBackward {
  ConvShape shape;
  ConstMatrix x;
  ConstMatrix weight;
  ConstMatrix dz;
  Matrix dx;        // optional
  Matrix d_weight;  // fp32
  bool accumulate = false;
  std::span<std::byte> scratch;

  void validate() const {
    require(shape.takes(x, weight) && shape.holds(dz, shape.outputs) && dz.dtype == x.dtype &&
                (!dx.present() || (shape.holds(dx, shape.inputs) && dx.dtype == x.dtype)) &&
                d_weight.same_shape(weight) && d_weight.dtype == DType::f32,
            "ConvBackward: the matrices fit the shape");
  }
};

// dz = dy where y > 0, and d_bias = the sum of dz's rows, in one pass. Without y and dz, only the sum of dy's rows.
// dz and dy may be one matrix. Bound by memory bandwidth.
struct BiasReluBackward {
  ConstMatrix y;
  ConstMatrix dy;
  Matrix dz;
  Matrix d_bias;  // fp32
  bool accumulate = false;

  void validate() const {
    require(y.present() == dz.present() && (!y.present() || (y.same_shape(dy) && y.same_shape(dz))) &&
                d_bias.cols == dy.cols && d_bias.dtype == DType::f32,
            "BiasReluBackward: the shapes agree");
  }
};

void run_on_cpu(const ConvForward& op, int threads);
void run_on_cpu(const ConvBackward& op, int threads);
void run_on_cpu(const BiasReluBackward& op, int threads);
void run_on_cuda(const BiasReluBackward& op, CudaStream& stream);

// Runs the convolutions of one stream, and remembers the algorithm that it chose for each shape.
class Convolver : public Immovable {
 public:
  virtual std::size_t scratch_bytes(const ConvShape& shape) = 0;
  virtual void forward(const ConvForward& op) = 0;
  virtual void backward(const ConvBackward& op) = 0;
};

// On a GPU a layer goes to cuDNN, unless it has one channel on either side and `only_cudnn` is false.
std::unique_ptr<Convolver> make_convolver(Stream& stream, bool only_cudnn = false);
std::unique_ptr<Convolver> make_cuda_convolver(CudaStream& stream, bool only_cudnn);

}  // namespace lockstep
