// What stands behind the C interface. lockstep.h describes each function.
#pragma once

#include <optional>
#include <stdexcept>

#include "capi/staged_tensors.hpp"
#include "kernels/lstm/choice/fused_variants.hpp"
#include "kernels/runtime/borrowed_device.hpp"

namespace lockstep::capi {

// The request is sound, but the caller has to serve it in another way.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// It keeps only what is slow to find out. A pass makes its own stream and kernel objects, so passes share no state.
class RecurrentLayer {
 public:
  explicit RecurrentLayer(const LockstepLayerOptions& options);

  LockstepMemory memory(const LockstepBatch& batch) const;
  LockstepSavedBound saved_bound(bool equal_lengths) const;
  void forward(const LockstepPass& pass) const;
  void backward(const LockstepPass& pass, const LockstepGradients& gradients) const;

 private:
  class Call;

  // Here and in the functions below, null stands for the stepwise kernel.
  struct Plan {
    const FusedVariant* variant = nullptr;
    LockstepMemory memory{};
  };

  Plan plan_for(const LockstepBatch& batch) const;
  const FusedVariant* choose(const PackedIndex& counts) const;
  std::unique_ptr<LstmKernel> make_kernel(const FusedVariant* variant, Stream& stream) const;
  LstmWorkspace workspace(const FusedVariant* variant, const PackedLayout& counts) const;

  std::unique_ptr<BorrowedDevice> device_;
  LayerForm form_;
  std::optional<FusedVariants> fused_;
  bool may_be_stepwise_ = true;
};

}  // namespace lockstep::capi
