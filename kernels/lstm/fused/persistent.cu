// The `persistent` variant, whose blocks exchange h through the L2 cache.
#include <string>

#include "kernels/lstm/fused/kernel_pair.cuh"
#include "kernels/lstm/fused/l2_exchange.cuh"

namespace lockstep {

using PersistentKernels = fused::KernelPair<fused::L2Gather, fused::L2Scatter>;

std::string why_persistent_does_not_fit(const LstmShape& shape, const DeviceInfo& limits) {
  const auto fits = [&](Index hidden) {
    const fused::Geometry geometry{static_cast<int>(hidden), shape.directions};
    return geometry.blocks() <= fused::multiprocessors_for(fused::Pass::backward, limits) &&
           PersistentKernels::shared_bytes(fused::Pass::forward, geometry) <= limits.shared_memory_per_block &&
           PersistentKernels::shared_bytes(fused::Pass::backward, geometry) <= limits.shared_memory_per_block;
  };
  Index largest = 0;
  while (fits(largest + fused::kBlockUnits)) largest += fused::kBlockUnits;
  if (shape.hidden <= largest) return "";
  return "holds at most " + std::to_string(largest) + " hidden units on this GPU, not " + std::to_string(shape.hidden);
}

// A block that spins on one that has not started would wait for ever. A cooperative launch starts all blocks or none,
// whatever else holds part of the GPU.
std::unique_ptr<LstmKernel> make_persistent_lstm(const LstmShape& shape, const DeviceInfo& limits, CudaStream& stream) {
  cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  auto kernels = std::make_unique<PersistentKernels>(fused::geometry_of(shape), limits, cooperative);
  return fused::make_layer(shape, std::move(kernels), stream);
}

}  // namespace lockstep
