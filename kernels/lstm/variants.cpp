#include "kernels/lstm/variants.hpp"

#include <fmt/format.h>

#include "kernels/lstm/implementations.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

const char* name_of(LstmVariant variant) {
  constexpr std::array kNames{"stepwise", "cudnn", "persistent", "cluster"};
  return kNames.at(static_cast<std::size_t>(variant));
}

std::string why_lstm_unsupported(LstmVariant variant, const LstmShape& shape, const DeviceInfo& limits) {
  if (variant == LstmVariant::stepwise) return "";
  if constexpr (kCudaBuilt) {
    if (limits.kind == DeviceKind::cuda) {
      if (variant == LstmVariant::cudnn) return why_cudnn_unsupported(shape);
      const bool cluster = variant == LstmVariant::cluster;
      if (cluster && limits.compute_capability != 90) return "needs a Hopper GPU (sm_90)";
      if (limits.compute_capability < 80) return "needs an Ampere GPU (sm_80) or later";
      if (shape.cell != CellKind::lstm) return "has no GRU cell";
      if (shape.precision != Precision::bf16) return fmt::format("needs {} bf16", setting::kPrecision);
      return cluster ? why_cluster_does_not_fit(shape, limits) : why_persistent_does_not_fit(shape, limits);
    }
  }
  return "needs a GPU";
}

LstmChoice choose_lstm_variant(std::optional<LstmVariant> wanted, const LstmShape& shape, const DeviceInfo& limits) {
  if (wanted) {
    const std::string obstacle = why_lstm_unsupported(*wanted, shape, limits);
    if (obstacle.empty()) return {*wanted};
    throw InputError(fmt::format("{} {} {}; leave the flag out to get the fastest kernel that fits",
                                 setting::kLstmKernel, name_of(*wanted), obstacle));
  }
  if (limits.kind == DeviceKind::cpu) return {LstmVariant::stepwise, "the others need a GPU"};

  LstmChoice choice;
  for (auto variant = kLstmVariants.rbegin(); variant != kLstmVariants.rend(); ++variant) {
    choice.variant = *variant;
    const std::string obstacle = why_lstm_unsupported(*variant, shape, limits);
    if (obstacle.empty()) break;
    choice.why_not_faster +=
        fmt::format("{}{} {}", choice.why_not_faster.empty() ? "" : "; ", name_of(*variant), obstacle);
  }
  return choice;
}

std::unique_ptr<LstmKernel> make_lstm_kernel(LstmVariant variant, const LstmShape& shape, const DeviceInfo& limits,
                                             Stream& stream) {
  require(why_lstm_unsupported(variant, shape, limits).empty(),
          "an LSTM kernel is made only for a shape that it accepts");
  if constexpr (kCudaBuilt) {
    switch (variant) {
      case LstmVariant::cudnn: return make_cudnn_lstm(shape, as_cuda(stream));
      case LstmVariant::persistent: return make_persistent_lstm(shape, limits, as_cuda(stream));
      case LstmVariant::cluster: return make_cluster_lstm(shape, limits, as_cuda(stream));
      case LstmVariant::stepwise: break;
    }
  }
  return make_stepwise_lstm(shape, stream);
}

}  // namespace lockstep
