#include "kernels/lstm/fused/arrange.cuh"
#include "kernels/lstm/fused/resident/launcher.hpp"

namespace lockstep::fused::resident {

void arrange_weights(Geometry geometry, ConstMatrix weights, std::byte* arranged, CudaStream& stream) {
  arrange<WeightOrder>(geometry, blocks_of(geometry), weight_bytes(geometry), weights, arranged, stream);
}

}  // namespace lockstep::fused::resident
