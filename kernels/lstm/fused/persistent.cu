// The `persistent` variant: blocks trade through L2.
#include "kernels/lstm/fused/kernel_pair.cuh"
#include "kernels/lstm/fused/l2_exchange.cuh"

namespace lockstep {
namespace fused {
namespace {

using PersistentKernels = KernelPair<L2Gather, L2Scatter>;

class PersistentRecurrence final : public Recurrence {
 public:
  PersistentRecurrence(Geometry geometry, const DeviceInfo& limits)
      : kernels_(geometry), resident_groups_(limits.multiprocessors / geometry.blocks()) {
    kernels_.allow_all_shared_memory();
  }

  int resident_groups() const override { return resident_groups_; }
  std::size_t mailbox_bytes(Pass pass, const Wave& wave) const override { return kernels_.mailbox_bytes(pass, wave); }

  // A block that spins on one that has not started would wait for ever. A cooperative launch starts all or none,
  // whatever else holds part of the GPU.
  void run(Pass pass, const RecurrenceArguments& arguments, CudaStream& stream) const override {
    cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative};
    cooperative.val.cooperative = 1;
    kernels_.launch(pass, arguments, cooperative, stream);
  }

 private:
  PersistentKernels kernels_;
  int resident_groups_;
};

}  // namespace
}  // namespace fused

std::string why_persistent_does_not_fit(const LstmShape& shape, const DeviceInfo& limits) {
  const auto fits = [&](Index hidden) {
    const fused::Geometry geometry{static_cast<int>(hidden), shape.directions};
    return geometry.blocks() <= limits.multiprocessors &&
           fused::PersistentKernels(geometry).most_shared_bytes() <= limits.shared_memory_per_block;
  };
  Index largest = 0;
  while (fits(largest + fused::kBlockUnits)) largest += fused::kBlockUnits;
  if (shape.hidden <= largest) return "";
  return "holds at most " + std::to_string(largest) + " hidden units on this GPU, not " + std::to_string(shape.hidden);
}

std::unique_ptr<LstmKernel> make_persistent_lstm(const LstmShape& shape, const DeviceInfo& limits, CudaStream& stream) {
  return fused::make_layer(shape, std::make_unique<fused::PersistentRecurrence>(fused::geometry_of(shape), limits),
                           stream);
}

}  // namespace lockstep
