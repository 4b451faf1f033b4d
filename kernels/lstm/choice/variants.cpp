#include "kernels/lstm/variants.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/lstm/choice/fused_variants.hpp"
#include "kernels/lstm/implementations.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

LstmChoice fastest_on_gpu(const LstmShape& shape, const DeviceInfo& limits) {
  const FusedVariants fused(shape, limits);
  if (!fused.usable().empty()) {
    const auto [best, beats_stepwise] = fused.fastest({std::max(shape.sequences, 1), shape.mean_over_longest});
    return beats_stepwise ? LstmChoice{best.variant, fused.obstacles()} : LstmChoice{};
  }
  const std::string obstacle = why_lstm_unsupported(LstmVariant::cudnn, shape, limits);
  if (obstacle.empty()) return {LstmVariant::cudnn, fused.obstacles()};
  return {LstmVariant::stepwise, fmt::format("{}; {} {}", fused.obstacles(), name_of(LstmVariant::cudnn), obstacle)};
}

}  // namespace

std::string why_lstm_unsupported(LstmVariant variant, const LstmShape& shape, const DeviceInfo& limits) {
  if (variant == LstmVariant::stepwise) return "";
  if constexpr (kCudaBuilt) {
    if (limits.kind == DeviceKind::cuda) {
      if (variant == LstmVariant::cudnn) return why_cudnn_unsupported(shape);
      return fused_candidate(variant, shape, limits).obstacle;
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
  return fastest_on_gpu(shape, limits);
}

std::unique_ptr<LstmKernel> make_lstm_kernel(LstmVariant variant, const LstmShape& shape, const DeviceInfo& limits,
                                             Stream& stream) {
  require(why_lstm_unsupported(variant, shape, limits).empty(),
          "an LSTM kernel is made only for a shape that it accepts");
  if constexpr (kCudaBuilt) {
    if (variant == LstmVariant::cudnn) return make_cudnn_lstm(shape, as_cuda(stream));
    if (variant != LstmVariant::stepwise) {
      return fused::make_layer(shape, fused_candidate(variant, shape, limits).recurrence, as_cuda(stream));
    }
  }
  return make_stepwise_lstm(shape, stream);
}

}  // namespace lockstep
