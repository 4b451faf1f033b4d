#include "kernels/lstm/choice/fused_variants.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

// One step forward and one backward on an H100: launches, a product by cuBLAS, and the cells' traffic with memory.
double stepwise_microseconds(const LstmShape& shape, fused::TypicalBatch batch) {
  const double cells = static_cast<double>(batch.sequences * shape.hidden) * batch.length_at(batch.sequences / 2);
  const double teraflops = shape.precision == Precision::fp32 ? 48 : shape.precision == Precision::tf32 ? 350 : 650;
  const double product = 2e-6 * cells * gates_of(shape.cell) * static_cast<double>(shape.hidden) / teraflops;
  return 2 * shape.directions * (14 + product + 18e-6 * cells);
}

}  // namespace

const char* name_of(LstmVariant variant) {
  constexpr std::array kNames{"stepwise", "cudnn", "persistent", "cluster", "tiled"};
  return kNames.at(static_cast<std::size_t>(variant));
}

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

FusedVariants::FusedVariants(const LstmShape& shape, const DeviceInfo& limits) : shape_(shape) {
  for (const LstmVariant variant : {LstmVariant::cluster, LstmVariant::persistent, LstmVariant::tiled}) {
    auto [recurrence, obstacle] = fused_candidate(variant, shape, limits);
    if (recurrence != nullptr) {
      usable_.push_back({variant, std::move(recurrence)});
    } else if (usable_.empty()) {
      obstacles_ += fmt::format("{}{} {}", obstacles_.empty() ? "" : "; ", name_of(variant), obstacle);
    }
  }
}

FusedVariants::Fastest FusedVariants::fastest(fused::TypicalBatch batch) const {
  require(!usable_.empty(), "a fused variant can run the layer");
  std::vector<double> microseconds;
  microseconds.reserve(usable_.size());
  for (const FusedVariant& each : usable_) microseconds.push_back(each.recurrence->estimated_microseconds(batch));
  const auto least = std::ranges::min_element(microseconds);
  return {usable_[least - microseconds.begin()], *least <= stepwise_microseconds(shape_, batch)};
}

}  // namespace lockstep
