#include "engine/train/stepper.hpp"

#include <algorithm>

namespace lockstep {

std::vector<ParameterRange> buckets_for(const ParameterStore& parameters, const TrainerOptions& options) {
  const Index per_mib = static_cast<Index>(kMebibyte) / size_of(options.gradient_type);
  const auto most = static_cast<Index>(options.bucket_mib * static_cast<double>(per_mib));
  return plan_buckets(parameters.layers_in_backward_order(), per_mib, std::max<Index>(most, 1));
}

}  // namespace lockstep
