#include "engine/diagnosis/overlap.hpp"

#include <algorithm>
#include <limits>

namespace lockstep {

namespace {

// In backward order, which is their order in the gradient buffer.
std::vector<ParameterRange> ranges_of(const std::vector<LayerProfile>& layers) {
  std::vector<ParameterRange> ranges;
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    const Index begin = ranges.empty() ? 0 : ranges.back().end;
    ranges.push_back({begin, begin + layer->elements});
  }
  return ranges;
}

}  // namespace

std::vector<ParameterRange> ExchangeModel::buckets() const {
  return fixed_buckets.empty() ? plan_buckets(ranges_of(layers), bucket_mib, type) : fixed_buckets;
}

double ExchangeModel::exposed_ms() const {
  const std::vector<ParameterRange> ranges = ranges_of(layers);
  double backward_ms = 0;
  for (const LayerProfile& layer : layers) backward_ms += layer.backward_ms;

  // Times are counted from the end of backward. The loss goes first, as backward begins.
  double link_free_ms = -backward_scale * backward_ms + link.allreduce_ms(sizeof(float), ranks);
  std::size_t last_layer = 0;
  for (const ParameterRange& bucket : buckets()) {
    while (last_layer + 1 < ranges.size() && ranges[last_layer].end < bucket.end) ++last_layer;
    const double ready_ms = overlap ? -backward_scale * layers[layers.size() - 1 - last_layer].lead_ms : 0;
    link_free_ms =
        std::max(link_free_ms, ready_ms) + link.allreduce_ms(static_cast<double>(bucket.size() * size_of(type)), ranks);
  }
  return std::max(link_free_ms, 0.0);
}

std::optional<double> ExchangeModel::best_bucket_mib() const {
  constexpr double kClearlyLess = 0.97;
  constexpr double kMostBuckets = 4096;
  double total_mib = 0;
  for (const LayerProfile& layer : layers) total_mib += static_cast<double>(layer.elements * size_of(type)) / kMebibyte;

  ExchangeModel trial = *this;
  trial.bucket_mib.reset();
  trial.fixed_buckets.clear();
  std::optional<double> best;
  double least_ms = trial.exposed_ms();
  for (double mib = 4096; mib >= std::max(1.0 / 64, total_mib / kMostBuckets); mib /= 2) {
    if (mib >= 2 * total_mib && mib > 1.0 / 64) continue;
    trial.bucket_mib = mib;
    if (const double ms = trial.exposed_ms(); ms < kClearlyLess * least_ms) {
      least_ms = ms;
      best = mib;
    }
  }
  return best;
}

ComputeLine ComputeLine::through(double ms, double larger_by, double larger_ms) {
  const double per_share_ms = larger_by > 1 ? std::clamp((larger_ms - ms) / (larger_by - 1), 0.0, ms) : ms;
  return {ms - per_share_ms, per_share_ms};
}

}  // namespace lockstep
