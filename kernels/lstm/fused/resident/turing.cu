// The kernels of the `persistent` variant for sm_75. A later GPU can run them too, which is how they are tested.
#include "kernels/lstm/fused/resident/compiled.cuh"
#include "kernels/lstm/fused/resident/l2_exchange.cuh"

namespace lockstep::fused::resident {

// These kernels need other names than those compiled for sm_80.
template <Precision ThePrecision>
struct TuringFormat : Format<ThePrecision> {};

// 64 KB of shared memory have no room for weights.
struct TuringExchange : L2Exchange {
  static constexpr bool kServesSpilledWeights = false;
};

std::optional<KernelPair> turing_kernels(Geometry geometry) {
  if (geometry.precision == Precision::fp16) {
    return choose_kernels<TuringFormat<Precision::fp16>, TuringExchange>(geometry);
  }
  return choose_kernels<TuringFormat<Precision::fp32>, TuringExchange>(geometry);
}

}  // namespace lockstep::fused::resident
