// The `cluster` variant, whose blocks exchange h through distributed shared memory.
#include <string>

#include "kernels/lstm/fused/cluster_exchange.cuh"
#include "kernels/lstm/fused/kernel_pair.cuh"

namespace lockstep {
namespace fused {
namespace {

// The hardware starts the blocks of a cluster together, so they can wait for each other.
std::unique_ptr<Recurrence> make_cluster_recurrence(Geometry geometry, const DeviceInfo& limits) {
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {static_cast<unsigned>(geometry.blocks()), 1, 1};
  auto kernels = std::make_unique<KernelPair<ClusterGather, ClusterScatter>>(geometry, limits, cluster);
  kernels->set_attribute(cudaFuncAttributeNonPortableClusterSizeAllowed, 1);  // the portable limit is 8

  // A cluster must lie within one GPC, and those differ in size, so only the driver knows how many fit. One group more
  // than that would wait for a whole recurrence and double the time.
  const Wave largest{.directions = 1, .tiles = kMaxTiles, .groups = 1};
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    const cudaLaunchConfig_t config = kernels->configure(pass, largest, nullptr);
    int clusters = 0;
    check_cuda(cudaOccupancyMaxActiveClusters(&clusters, kernels->kernel(pass), &config), "counting clusters");
    // The exchange may lie in a GPC that a cluster would have used, even if the GPU has multiprocessors to spare.
    if (pass == Pass::backward) clusters -= (limits.reserved_in_backward + geometry.blocks() / 2) / geometry.blocks();
    kernels->resident_groups(pass) = std::min(kernels->resident_groups(pass), clusters);
  }
  return kernels;
}

}  // namespace
}  // namespace fused

std::string why_cluster_does_not_fit(const LstmShape& shape, const DeviceInfo& limits) {
  constexpr int kLargest = fused::kLargestCluster * fused::kBlockUnits;
  if (shape.hidden > kLargest) {
    return "holds at most " + std::to_string(kLargest) + " hidden units, not " + std::to_string(shape.hidden);
  }
  const fused::Geometry geometry = fused::geometry_of(shape);
  const auto recurrence = fused::make_cluster_recurrence(geometry, limits);
  if (recurrence->resident_groups(fused::Pass::forward) > 0 && recurrence->resident_groups(fused::Pass::backward) > 0)
    return "";
  return "finds no room on this GPU for a cluster of " + std::to_string(geometry.blocks()) + " blocks";
}

std::unique_ptr<LstmKernel> make_cluster_lstm(const LstmShape& shape, const DeviceInfo& limits, CudaStream& stream) {
  return fused::make_layer(shape, fused::make_cluster_recurrence(fused::geometry_of(shape), limits), stream);
}

}  // namespace lockstep
