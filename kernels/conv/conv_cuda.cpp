#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "kernels/conv/cudnn_plan.hpp"
#include "kernels/conv/kernels_cuda.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

using conv::CudnnPass;
using conv::CudnnPlan;

CudnnPlan needed_plan(cudnnHandle_t handle, const ConvShape& shape, CudnnPass pass) {
  std::optional<CudnnPlan> plan = CudnnPlan::find(handle, shape, pass);
  if (plan) return std::move(*plan);
  throw std::runtime_error(
      fmt::format("cuDNN has no repeatable {} convolution from {} to {} channels on {} x {} x {} pixels; try another "
                  "{}, or {} for fewer images at a time",
                  name_of(shape.precision), shape.inputs, shape.outputs, shape.images, shape.height, shape.width,
                  setting::kPrecision, setting::kAccumulate));
}

// Finding these takes milliseconds or more, so it is done once for each shape.
struct Plans {
  Plans(cudnnHandle_t handle, const ConvShape& shape)
      : fused(shape.relu ? CudnnPlan::find(handle, shape, CudnnPass::forward_bias_relu) : std::nullopt),
        plain(fused ? std::nullopt : std::optional(needed_plan(handle, shape, CudnnPass::forward))),
        d_input(needed_plan(handle, shape, CudnnPass::d_input)),
        d_weight(needed_plan(handle, shape, CudnnPass::d_weight)) {}

  std::size_t workspace_bytes() const {
    return std::max({fused ? fused->workspace_bytes() : 0, plain ? plain->workspace_bytes() : 0,
                     d_input.workspace_bytes(), d_weight.workspace_bytes()});
  }

  std::optional<CudnnPlan> fused;
  std::optional<CudnnPlan> plain;  // if nothing is fused
  CudnnPlan d_input;
  CudnnPlan d_weight;
};

struct Scratch {
  Scratch(Carver& memory, const ConvShape& shape, const Plans& plans)
      : filter(memory.matrix(operand_type(shape.precision), shape.outputs, Index{kTaps} * shape.inputs)),
        sums(memory.matrix(filter.dtype, plans.plain ? shape.pixels() : 0, shape.outputs)),
        workspace(memory.bytes(plans.workspace_bytes())) {}

  Matrix filter;  // or its gradient
  Matrix sums;
  std::byte* workspace;
};

class CudaConvolver final : public Convolver {
 public:
  CudaConvolver(CudaStream& stream, bool only_cudnn)
      : stream_(stream), only_cudnn_(only_cudnn), handle_(open_cudnn(stream)) {}

  std::size_t scratch_bytes(const ConvShape& shape) override {
    return uses_thin_kernels(shape) ? 0 : carved_bytes<Scratch>(shape, plans_for(shape));
  }

  void forward(const ConvForward& op) override {
    op.validate();
    if (uses_thin_kernels(op.shape)) return conv::thin_forward(op, stream_);
    const Plans& plans = plans_for(op.shape);
    const auto scratch = carve<Scratch>(op.scratch, op.shape, plans);
    conv::transpose_rows(op.weight, op.shape.inputs, scratch.filter, false, stream_);
    if (plans.fused) plans.fused->run({op.x.data, scratch.filter.data, op.y.data, op.bias.data}, scratch.workspace);
    if (!plans.plain) return;
    plans.plain->run({op.x.data, scratch.filter.data, scratch.sums.data}, scratch.workspace);
    conv::add_bias(scratch.sums, op, stream_);
  }

  void backward(const ConvBackward& op) override {
    op.validate();
    if (uses_thin_kernels(op.shape)) return conv::thin_backward(op, stream_);
    const Plans& plans = plans_for(op.shape);
    const auto scratch = carve<Scratch>(op.scratch, op.shape, plans);
    plans.d_weight.run({op.x.data, scratch.filter.data, op.dz.data}, scratch.workspace);
    conv::transpose_rows(scratch.filter, kTaps, op.d_weight, op.accumulate, stream_);
    if (!op.dx.present()) return;
    conv::transpose_rows(op.weight, op.shape.inputs, scratch.filter, false, stream_);
    plans.d_input.run({op.dx.data, scratch.filter.data, op.dz.data}, scratch.workspace);
  }

 private:
  bool uses_thin_kernels(const ConvShape& shape) const { return !only_cudnn_ && conv::is_thin(shape); }
  const Plans& plans_for(const ConvShape& shape) {
    return plans_.try_emplace(shape, handle_.get(), shape).first->second;
  }

  CudaStream& stream_;
  bool only_cudnn_;
  CudnnHandle handle_;
  std::map<ConvShape, Plans> plans_;
};

}  // namespace

std::unique_ptr<Convolver> make_cuda_convolver(CudaStream& stream, bool only_cudnn) {
  return std::make_unique<CudaConvolver>(stream, only_cudnn);
}

}  // namespace lockstep
