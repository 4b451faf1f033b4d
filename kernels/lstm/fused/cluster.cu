// The `cluster` variant: blocks trade through distributed shared memory.
#include "kernels/lstm/fused/cluster_exchange.cuh"
#include "kernels/lstm/fused/kernel_pair.cuh"

namespace lockstep {
namespace fused {
namespace {

class ClusterRecurrence final : public Recurrence {
 public:
  ClusterRecurrence(Geometry geometry, const DeviceInfo& limits) : kernels_(geometry) {
    kernels_.allow_all_shared_memory();
    kernels_.set_attribute(cudaFuncAttributeNonPortableClusterSizeAllowed, 1);  // the portable limit is 8
    cluster_.val.clusterDim = {static_cast<unsigned>(geometry.blocks()), 1, 1};

    // A cluster must lie within one GPC, and those differ in size, so only the driver knows how many fit. A group more
    // than that would wait for a whole recurrence and double the time.
    resident_groups_ = limits.multiprocessors / geometry.blocks();
    const Wave largest{.directions = 1, .tiles = kMaxTiles, .groups = 1};
    for (const Pass pass : {Pass::forward, Pass::backward}) {
      const cudaLaunchConfig_t config = kernels_.configure(pass, largest, cluster_);
      int clusters = 0;
      check_cuda(cudaOccupancyMaxActiveClusters(&clusters, kernels_.kernel(pass), &config), "counting clusters");
      resident_groups_ = std::min(resident_groups_, clusters);
    }
  }

  int resident_groups() const override { return resident_groups_; }
  std::size_t mailbox_bytes(Pass pass, const Wave& wave) const override { return kernels_.mailbox_bytes(pass, wave); }

  // The hardware starts the blocks of a cluster together, so they can wait for each other.
  void run(Pass pass, const RecurrenceArguments& arguments, CudaStream& stream) const override {
    kernels_.launch(pass, arguments, cluster_, stream);
  }

 private:
  KernelPair<ClusterGather, ClusterScatter> kernels_;
  cudaLaunchAttribute cluster_{.id = cudaLaunchAttributeClusterDimension};
  int resident_groups_ = 0;
};

}  // namespace
}  // namespace fused

std::string why_cluster_does_not_fit(const LstmShape& shape, const DeviceInfo& limits) {
  constexpr int kLargest = fused::kLargestCluster * fused::kBlockUnits;
  if (shape.hidden > kLargest) {
    return "holds at most " + std::to_string(kLargest) + " hidden units, not " + std::to_string(shape.hidden);
  }
  const fused::Geometry geometry = fused::geometry_of(shape);
  if (fused::ClusterRecurrence(geometry, limits).resident_groups() > 0) return "";
  return "finds no room on this GPU for a cluster of " + std::to_string(geometry.blocks()) + " blocks";
}

std::unique_ptr<LstmKernel> make_cluster_lstm(const LstmShape& shape, const DeviceInfo& limits, CudaStream& stream) {
  return fused::make_layer(shape, std::make_unique<fused::ClusterRecurrence>(fused::geometry_of(shape), limits),
                           stream);
}

}  // namespace lockstep
