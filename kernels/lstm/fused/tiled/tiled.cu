// The kernels of the `tiled` variant, for Hopper, in which each step is a real matrix product with the cell after it.
#include "kernels/lstm/fused/tiled/backward.cuh"
#include "kernels/lstm/fused/tiled/forward.cuh"

namespace lockstep::fused::tiled {

const void* kernel_for(Pass pass, Precision precision) {
  return with_format(precision, [&]<class F>(F) {
    return reinterpret_cast<const void*>(pass == Pass::forward ? forward_kernel<F> : backward_kernel<F>);
  });
}

}  // namespace lockstep::fused::tiled
