#include "kernels/lstm/variants.hpp"

#include <fmt/format.h>

#include "kernels/lstm/cudnn.hpp"
#include "kernels/lstm/fused/fused.hpp"
#include "kernels/lstm/stepwise.hpp"
#include "kernels/runtime/launch.hpp"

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
      return variant == LstmVariant::persistent ? why_persistent_unsupported(shape, limits)
                                                : why_cluster_unsupported(shape, limits);
    }
  }
  return "needs a GPU";
}

LstmChoice choose_lstm_variant(std::optional<LstmVariant> wanted, const LstmShape& shape, const DeviceInfo& limits) {
  if (wanted) {
    const std::string refusal = why_lstm_unsupported(*wanted, shape, limits);
    if (refusal.empty()) return {*wanted};
    throw InputError(fmt::format("--lstm-kernel {} {}; leave the flag out to get the fastest kernel that fits",
                                 name_of(*wanted), refusal));
  }
  if (limits.kind == DeviceKind::cpu) return {LstmVariant::stepwise, "the others need a GPU"};

  LstmChoice choice;
  for (auto variant = kLstmVariants.rbegin(); variant != kLstmVariants.rend(); ++variant) {
    choice.variant = *variant;
    const std::string refusal = why_lstm_unsupported(*variant, shape, limits);
    if (refusal.empty()) break;
    choice.why_not_faster +=
        fmt::format("{}{} {}", choice.why_not_faster.empty() ? "" : "; ", name_of(*variant), refusal);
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
      case LstmVariant::persistent: return make_fused_lstm(shape, make_persistent_recurrence(shape, limits), stream);
      case LstmVariant::cluster: return make_fused_lstm(shape, make_cluster_recurrence(shape, limits), stream);
      case LstmVariant::stepwise: break;
    }
  }
  return make_stepwise_lstm(shape, stream);
}

}  // namespace lockstep
