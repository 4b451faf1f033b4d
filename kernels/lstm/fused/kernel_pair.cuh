#pragma once

#include "kernels/lstm/fused/backward.cuh"
#include "kernels/lstm/fused/forward.cuh"

namespace lockstep::fused {

// The forward and backward kernels of one variant, for one geometry. Gather and Scatter are their exchanges.
template <class Gather, class Scatter>
class KernelPair final : public Recurrence {
 public:
  using Kernel = void (*)(RecurrenceArguments);

  // Every launch has this attribute, which must make the blocks of a group start together.
  KernelPair(Geometry geometry, const DeviceInfo& limits, cudaLaunchAttribute attribute)
      : Recurrence(geometry, limits), geometry_(geometry), attribute_(attribute) {
    // The limit on shared memory belongs to the kernel, which other layers share, so it is set to all that the GPU has.
    int gpu = 0;
    int bytes = 0;
    check_cuda(cudaGetDevice(&gpu), "finding the GPU");
    check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu),
               "reading the GPU's limits");
    set_attribute(cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  }

  Kernel kernel(Pass pass) const {
    if constexpr (Gather::kServesSpilledWeights) {
      if (geometry_.chunks() > kRegisterChunks) return with_chunks<kSpilling>(pass);
    }
    switch (geometry_.chunks()) {
      case 1: return with_chunks<1>(pass);
      case 2: return with_chunks<2>(pass);
      case 3: return with_chunks<3>(pass);
      default: return with_chunks<4>(pass);
    }
  }

  static std::size_t shared_bytes(Pass pass, Geometry geometry) {
    return pass == Pass::forward ? SharedLayout<ForwardShared, Gather>::bytes(geometry)
                                 : SharedLayout<BackwardShared, Scatter>::bytes(geometry);
  }

  std::size_t mailbox_bytes(Pass pass, const Wave& wave) const override {
    return pass == Pass::forward ? Gather::mailbox_bytes(geometry_, wave) : Scatter::mailbox_bytes(geometry_, wave);
  }

  void set_attribute(cudaFuncAttribute attribute, int value) const {
    for (const Pass pass : {Pass::forward, Pass::backward}) {
      check_cuda(cudaFuncSetAttribute(kernel(pass), attribute, value), "setting up the LSTM kernel");
    }
  }

  cudaLaunchConfig_t configure(Pass pass, const Wave& wave, cudaStream_t stream) {
    return {.gridDim = dim3(geometry_.blocks(), wave.groups, wave.directions),
            .blockDim = dim3(kThreads),
            .dynamicSmemBytes = shared_bytes(pass, geometry_),
            .stream = stream,
            .attrs = &attribute_,
            .numAttrs = 1};
  }

  void run(Pass pass, const RecurrenceArguments& arguments, CudaStream& stream) override {
    const cudaLaunchConfig_t config = configure(pass, arguments.wave, stream.native());
    check_cuda(cudaLaunchKernelEx(&config, kernel(pass), arguments), "launching the LSTM recurrence");
  }

 private:
  template <int Chunks>
  static Kernel with_chunks(Pass pass) {
    return pass == Pass::forward ? forward_kernel<Chunks, Gather> : backward_kernel<Chunks, Scatter>;
  }

  Geometry geometry_;
  cudaLaunchAttribute attribute_;
};

}  // namespace lockstep::fused
