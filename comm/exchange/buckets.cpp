#include "comm/exchange/buckets.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

Index elements_of(std::span<const Index> shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies{});
}

std::vector<ParameterRange> plan_buckets(std::span<const ParameterRange> layers, Index least, Index most) {
  constexpr Index kAlignment = 64;  // keeps every bucket on the fast paths of NCCL and of the bf16 casts
  require(most > 0, "a bucket holds something");
  most = std::max(most / kAlignment * kAlignment, kAlignment);

  std::vector<ParameterRange> buckets;
  for (const ParameterRange& layer : layers) {
    if (!buckets.empty() && buckets.back().size() < least && buckets.back().size() + layer.size() <= most) {
      buckets.back().end = layer.end;
      continue;
    }
    const Index part = round_up(ceil_div(layer.size(), ceil_div(layer.size(), most)), kAlignment);
    for (Index begin = layer.begin; begin < layer.end; begin += part) {
      buckets.push_back({begin, std::min(begin + part, layer.end)});
    }
  }
  return buckets;
}

std::vector<ParameterRange> plan_buckets(std::span<const ParameterRange> layers, std::optional<double> mib,
                                         DType type) {
  constexpr Index kUsualMostMib = 25;
  // Left to itself it cuts bf16 gradients where it would fp32 ones, so that halving the bytes never costs overlap.
  const Index per_mib = static_cast<Index>(kMebibyte) / size_of(mib ? type : DType::f32);
  if (!mib) return plan_buckets(layers, per_mib, kUsualMostMib * per_mib);
  const Index most = std::max<Index>(static_cast<Index>(*mib * static_cast<double>(per_mib)), 1);
  return plan_buckets(layers, most, most);
}

}  // namespace lockstep
