#include "kernels/gemm/linear.hpp"

#include "kernels/gemm/narrow_linear.hpp"

namespace lockstep {
namespace {

// Returns false if the layer is not one for the narrow kernels.
template <class Operation>
bool launch_if_narrow(const Operation& op, Stream& stream) {
  if constexpr (kCudaBuilt) {
    constexpr Index kMostOutputs = 16;
    constexpr Index kMostRows = 2048;
    constexpr Index kMostProducts = 1 << 20;
    if (stream.device().kind == DeviceKind::cuda && op.weight.rows <= kMostOutputs && op.x.rows <= kMostRows &&
        op.x.rows * op.weight.size() <= kMostProducts) {
      run_narrow_on_cuda(op, as_cuda(stream));
      return true;
    }
  }
  return false;
}

}  // namespace

void launch(const LinearForward& op, Stream& stream) {
  const Gemm y{.a = op.x, .b = op.weight, .transpose_b = true, .c = op.y, .bias = op.bias, .precision = op.precision};
  y.validate();
  if (!launch_if_narrow(op, stream)) launch(y, stream);
}

void launch(const LinearBackward& op, Stream& stream) {
  const ColumnSum d_bias{.values = op.dy, .sums = op.d_bias, .accumulate = op.accumulate};
  const Gemm d_weight{.a = op.dy,
                      .transpose_a = true,
                      .b = op.x,
                      .c = op.d_weight,
                      .accumulate = op.accumulate,
                      .precision = op.precision};
  const Gemm dx{.a = op.dy, .b = op.weight, .c = op.dx, .precision = op.precision};
  d_bias.validate();
  d_weight.validate();
  if (op.dx.present()) dx.validate();
  // One kernel cannot write dx over what it still has to read.
  const bool in_place = op.dx.data == op.x.data || op.dx.data == op.dy.data;
  if (!in_place && op.weight.same_shape(op.d_weight) && launch_if_narrow(op, stream)) return;
  launch(d_bias, stream);
  launch(d_weight, stream);
  if (op.dx.present()) launch(dx, stream);
}

}  // namespace lockstep
