#pragma once

#include <cmath>

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/runtime/random.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

// Makes a batch of the autoencoder's built-in workload where it is used, so that nothing crosses the bus.
//
// A sequence is four sine waves, each with a frequency and a phase of its own. Channel c shows wave c % 4, shifted by c
// radians, plus noise. Values have variance 1, of which the noise is 0.09: all the rest can be learnt.
struct WaveBatch {
  static constexpr Index kWaves = 4;

  PackedLayout layout;
  RandomKey key;
  Matrix inputs;   // one row for each token
  Matrix targets;  // the same values, in fp32

  LOCKSTEP_HOST_DEVICE float value(RandomKey sample, RandomKey token, int step, Index col) const {
    const auto wave = static_cast<std::uint32_t>(col % kWaves);
    const float frequency = 0.1F + 0.5F * sample.uniform(2 * wave);  // radians a step
    const float phase = 6.2831853F * sample.uniform(2 * wave + 1) + static_cast<float>(col);
    return 1.349F * sinf(fmaf(frequency, static_cast<float>(step), phase)) +
           0.52F * token.symmetric(static_cast<std::uint32_t>(col));
  }

  void validate() const {
    require(inputs.rows == layout.host.tokens && targets.same_shape(inputs), "WaveBatch: the matrices fit the layout");
  }
};

void run_on_cpu(const WaveBatch& op, int threads);
void run_on_cuda(const WaveBatch& op, CudaStream& stream);

}  // namespace lockstep
