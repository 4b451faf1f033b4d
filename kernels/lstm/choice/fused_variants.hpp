// The choice among the fused variants and `stepwise`. It leaves cuDNN out, so that a build can do without it.
#pragma once

#include <vector>

#include "kernels/lstm/fused/recurrence.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep {

fused::Candidate fused_candidate(LstmVariant variant, const LstmShape& shape, const DeviceInfo& limits);

struct FusedVariant {
  LstmVariant variant;
  std::shared_ptr<const fused::Recurrence> recurrence;
};

// Those that can run a layer on a GPU. Which is fastest depends on the batch as well.
class FusedVariants {
 public:
  FusedVariants(const LstmShape& shape, const DeviceInfo& limits);

  const std::vector<FusedVariant>& usable() const { return usable_; }
  // A clause for each variant that would have come before the first usable one.
  const std::string& obstacles() const { return obstacles_; }

  struct Fastest {
    const FusedVariant& choice;
    bool beats_stepwise = false;  // fusing gains nothing where a single step is a large product
  };
  Fastest fastest(fused::TypicalBatch batch) const;

 private:
  LstmShape shape_;
  std::vector<FusedVariant> usable_;
  std::string obstacles_;
};

}  // namespace lockstep
