// The kernels of the `persistent` variant, whose blocks exchange h through the L2 cache, for sm_80 and later.
#include "kernels/lstm/fused/resident/compiled.cuh"
#include "kernels/lstm/fused/resident/l2_exchange.cuh"

namespace lockstep::fused::resident {

std::optional<KernelPair> persistent_kernels(Geometry geometry) {
  return with_format(geometry.precision, [&]<class F>(F) { return choose_kernels<F, L2Exchange>(geometry); });
}

}  // namespace lockstep::fused::resident
