#include "kernels/conv/cudnn_plan.hpp"

#include <algorithm>

namespace lockstep::conv {
namespace {

using Raw = cudnnBackendDescriptor_t;
using Descriptor = CudnnPlan::Descriptor;
using Dims = std::array<Index, 4>;  // images, channels, height, width

// A tensor's number is its place in CudnnTensors. The last two never reach memory.
enum class TensorId : Index { x, filter, y, bias, sums, biased };

// cuDNN describes everything in one way: make a descriptor, set its attributes, and finalise it.
class Builder {
 public:
  explicit Builder(cudnnBackendDescriptorType_t type) {
    check_cudnn(cudnnBackendCreateDescriptor(type, OutHandle(descriptor_)), "creating a descriptor");
  }

  Builder& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index count, const void* values) {
    check_cudnn(cudnnBackendSetAttribute(descriptor_.get(), name, type, count, values), "describing a convolution");
    return *this;
  }
  template <class Value>
  Builder& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Value value) {
    return set(name, type, 1, &value);
  }
  Builder& numbers(cudnnBackendAttributeName_t name, std::span<const Index> values) {
    return set(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }
  Builder& link(cudnnBackendAttributeName_t name, Raw other) { return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other); }

  Descriptor unfinished() { return std::move(descriptor_); }
  // Null if cuDNN does not support what was described.
  Descriptor try_finish() {
    return cudnnBackendFinalize(descriptor_.get()) == CUDNN_STATUS_SUCCESS ? unfinished() : nullptr;
  }
  Raw finish_into(std::vector<Descriptor>& parts) {
    check_cudnn(cudnnBackendFinalize(descriptor_.get()), "finishing the description of a convolution");
    return parts.emplace_back(unfinished()).get();
  }

 private:
  Descriptor descriptor_;
};

Index read(Raw from, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index most, void* values) {
  Index count = 0;
  check_cudnn(cudnnBackendGetAttribute(from, name, type, most, &count, values), "reading about an engine");
  return count;
}

class Operations {
 public:
  Operations(const ConvShape& shape, std::vector<Descriptor>& parts) : shape_(shape), parts_(parts) {}

  std::vector<Raw> of(CudnnPass pass) {
    const Dims result{shape_.images, shape_.outputs, shape_.height, shape_.width};
    Raw y = tensor(TensorId::y, result);
    if (pass != CudnnPass::forward_bias_relu) return {convolution(pass, y)};
    Raw sums = tensor(TensorId::sums, result);
    Raw biased = tensor(TensorId::biased, result);
    return {convolution(pass, sums),
            pointwise(CUDNN_POINTWISE_ADD, sums, tensor(TensorId::bias, {1, shape_.outputs, 1, 1}), biased),
            pointwise(CUDNN_POINTWISE_RELU_FWD, biased, nullptr, y)};
  }

 private:
  Raw tensor(TensorId id, const Dims& dims) {
    const bool is_virtual = id > TensorId::bias;
    const cudnnDataType_t type = cudnn_type_of(is_virtual ? DType::f32 : operand_type(shape_.precision));
    return Builder(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, Index{16})
        .numbers(CUDNN_ATTR_TENSOR_DIMENSIONS, dims)
        .numbers(CUDNN_ATTR_TENSOR_STRIDES, Dims{dims[1] * dims[2] * dims[3], 1, dims[1] * dims[3], dims[1]})
        .finish_into(parts_);
  }

  Raw convolution(CudnnPass pass, Raw y) {
    constexpr std::array<Index, 2> kOnes{1, 1};
    Raw window = Builder(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                     .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                     .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
                     .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, Index{2})
                     .numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, kOnes)
                     .numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, kOnes)
                     .numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, kOnes)
                     .numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, kOnes)
                     .finish_into(parts_);
    Raw x = tensor(TensorId::x, {shape_.images, shape_.inputs, shape_.height, shape_.width});
    Raw filter = tensor(TensorId::filter, {shape_.outputs, shape_.inputs, kWindowSide, kWindowSide});

    // The three passes have the same six attributes, under names of their own.
    const auto describe = [&](cudnnBackendDescriptorType_t type, std::array<cudnnBackendAttributeName_t, 6> names) {
      return Builder(type)
          .link(names[0], window)
          .link(names[1], x)
          .link(names[2], filter)
          .link(names[3], y)
          .set(names[4], CUDNN_TYPE_FLOAT, 1.0F)
          .set(names[5], CUDNN_TYPE_FLOAT, 0.0F)
          .finish_into(parts_);
    };
    if (pass == CudnnPass::d_input) {
      return describe(
          CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA});
    }
    if (pass == CudnnPass::d_weight) {
      return describe(
          CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA});
    }
    return describe(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA});
  }

  Raw pointwise(cudnnPointwiseMode_t mode, Raw from, Raw second, Raw to) {
    Raw function = Builder(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                       .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                       .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                       .finish_into(parts_);
    Builder operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, from)
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, to);
    if (second != nullptr) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, second);
    return operation.finish_into(parts_);
  }

  const ConvShape& shape_;
  std::vector<Descriptor>& parts_;
};

bool is_acceptable(Raw configuration, Precision precision) {
  const Descriptor engine = Builder(CUDNN_BACKEND_ENGINE_DESCRIPTOR).unfinished();
  Raw filled = engine.get();
  read(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &filled);
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(
      read(filled, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), notes.data()));
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision == Precision::fp32);
  });
}

}  // namespace

std::optional<CudnnPlan> CudnnPlan::find(cudnnHandle_t handle, const ConvShape& shape, CudnnPass pass) {
  CudnnPlan plan(handle);
  const std::vector<Raw> operations = Operations(shape, plan.parts_).of(pass);
  Descriptor graph =
      Builder(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
          .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(operations), operations.data())
          .try_finish();
  if (!graph) return std::nullopt;
  Raw described = plan.parts_.emplace_back(std::move(graph)).get();
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (plan.choose_engine(described, mode, shape.precision)) return plan;
  }
  return std::nullopt;
}

bool CudnnPlan::choose_engine(Raw graph, cudnnBackendHeurMode_t mode, Precision precision) {
  const Descriptor heuristics = Builder(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                    .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                    .try_finish();
  if (!heuristics) return false;
  std::vector<Descriptor> owned(
      read(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
  if (owned.empty()) return false;
  std::vector<Raw> listed;
  for (Descriptor& each : owned) {
    each = Builder(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).unfinished();
    listed.push_back(each.get());
  }
  owned.resize(read(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(listed),
                    listed.data()));

  for (Descriptor& configuration : owned) {
    if (!is_acceptable(configuration.get(), precision)) continue;
    plan_ = Builder(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_)
                .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration.get())
                .try_finish();
    if (!plan_) continue;
    read(plan_.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes_);
    parts_.push_back(std::move(configuration));
    return true;
  }
  return false;
}

void CudnnPlan::run(const CudnnTensors& tensors, std::byte* workspace) const {
  const std::array ids{TensorId::x, TensorId::filter, TensorId::y, TensorId::bias};
  const std::array addresses{tensors.x, tensors.filter, tensors.y, tensors.bias};
  const Index count = tensors.bias != nullptr ? 4 : 3;
  std::vector<Descriptor> owner;
  Raw arguments = Builder(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids.data())
                      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, addresses.data())
                      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
                      .finish_into(owner);
  check_cudnn(cudnnBackendExecute(handle_, plan_.get(), arguments), "running a convolution");
}

}  // namespace lockstep::conv
