#include "kernels/lstm/variants.hpp"

#include <fmt/format.h>

#include <limits>

#include "kernels/lstm/fused/recurrence.hpp"
#include "kernels/lstm/implementations.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

constexpr std::array kFusedVariants{LstmVariant::cluster, LstmVariant::persistent, LstmVariant::tiled};

fused::Candidate fused_candidate(LstmVariant variant, const LstmShape& shape, const DeviceInfo& limits) {
  if constexpr (kCudaBuilt) {
    if (!limits.supports(shape.precision))
      return {.obstacle = fmt::format("needs a GPU with {}", name_of(shape.precision))};
    const fused::Geometry geometry = fused::geometry_of(shape);
    if (variant == LstmVariant::cluster) return fused::cluster_recurrence(geometry, limits);
    if (variant == LstmVariant::tiled) return fused::tiled_recurrence(geometry, limits);
    return fused::persistent_recurrence(geometry, limits);
  }
  return {.obstacle = "needs a GPU"};
}

void add_obstacle(LstmChoice& choice, LstmVariant variant, const std::string& obstacle) {
  choice.why_not_faster +=
      fmt::format("{}{} {}", choice.why_not_faster.empty() ? "" : "; ", name_of(variant), obstacle);
}

// One step forward and one backward on an H100: launches, a product by cuBLAS, and the cells' traffic with memory.
double stepwise_microseconds(const LstmShape& shape, int sequences) {
  const auto cells = static_cast<double>(sequences * shape.hidden);
  const double teraflops = shape.precision == Precision::fp32 ? 48 : shape.precision == Precision::tf32 ? 350 : 650;
  const double product = 2e-6 * cells * gates_of(shape.cell) * static_cast<double>(shape.hidden) / teraflops;
  return 2 * shape.directions * (14 + product + 18e-6 * cells);
}

// Which variant is fastest depends on the batch as well as on the layer. Fusing gains nothing where a single step is a
// large product.
LstmChoice fastest_on_gpu(const LstmShape& shape, const DeviceInfo& limits) {
  const int sequences = std::max(shape.sequences, 1);
  LstmChoice choice;
  double least = std::numeric_limits<double>::infinity();
  for (const LstmVariant variant : kFusedVariants) {
    const auto [recurrence, obstacle] = fused_candidate(variant, shape, limits);
    if (recurrence == nullptr) {
      if (choice.variant == LstmVariant::stepwise) add_obstacle(choice, variant, obstacle);
      continue;
    }
    const double cost = recurrence->estimated_microseconds(sequences);
    if (cost < least) choice.variant = variant;
    least = std::min(least, cost);
  }
  if (choice.variant != LstmVariant::stepwise) {
    return least <= stepwise_microseconds(shape, sequences) ? choice : LstmChoice{LstmVariant::stepwise};
  }
  const std::string obstacle = why_lstm_unsupported(LstmVariant::cudnn, shape, limits);
  if (obstacle.empty()) return {LstmVariant::cudnn, choice.why_not_faster};
  add_obstacle(choice, LstmVariant::cudnn, obstacle);
  return choice;
}

}  // namespace

const char* name_of(LstmVariant variant) {
  constexpr std::array kNames{"stepwise", "cudnn", "persistent", "cluster", "tiled"};
  return kNames.at(static_cast<std::size_t>(variant));
}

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
