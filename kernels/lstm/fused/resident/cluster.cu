// The kernels of the `cluster` variant, whose blocks exchange h through distributed shared memory.
#include "kernels/lstm/fused/resident/cluster_exchange.cuh"
#include "kernels/lstm/fused/resident/compiled.cuh"

namespace lockstep::fused::resident {

std::optional<KernelPair> cluster_kernels(Geometry geometry) {
  return with_format(geometry.precision, [&]<class F>(F) { return choose_kernels<F, ClusterExchange>(geometry); });
}

}  // namespace lockstep::fused::resident
