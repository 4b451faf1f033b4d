#include "engine/train/stepper.hpp"

namespace lockstep {

std::vector<ParameterRange> buckets_for(const ParameterStore& parameters, const TrainerOptions& options) {
  return plan_buckets(parameters.layers_in_backward_order(), options.bucket_mib, options.gradient_type);
}

}  // namespace lockstep
