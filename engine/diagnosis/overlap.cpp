#include "engine/diagnosis/overlap.hpp"

#include <algorithm>
#include <cmath>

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

std::vector<ParameterRange> buckets_of(const ExchangeModel& model) {
  return model.fixed_buckets.empty() ? plan_buckets(ranges_of(model.layers), model.bucket_mib, model.type)
                                     : model.fixed_buckets;
}

double bucket_ms(const ExchangeModel& model, double elements) {
  return model.link_scale * model.link.allreduce_ms(elements * static_cast<double>(size_of(model.type)), model.ranks);
}

// Even gradients go in equal buckets, by default of the size that PyTorch's DDP uses.
double even_bucket_count(const ExchangeModel& model) {
  constexpr double kUsualMib = 25;
  const auto element_bytes = static_cast<double>(size_of(model.type));
  return std::ceil(static_cast<double>(model.layers.front().elements) /
                   std::ceil(model.bucket_mib.value_or(kUsualMib) * kMebibyte / element_bytes));
}

}  // namespace

double ExchangeModel::backward_ms() const {
  double ms = 0;
  for (const LayerProfile& layer : layers) ms += backward_scale * layer.backward_ms;
  return ms;
}

double ExchangeModel::transfer_ms() const {
  if (even_gradients) {
    const double count = even_bucket_count(*this);
    return count * bucket_ms(*this, static_cast<double>(layers.front().elements) / count);
  }
  double ms = 0;
  for (const ParameterRange& bucket : buckets_of(*this)) ms += bucket_ms(*this, static_cast<double>(bucket.size()));
  return ms;
}

double ExchangeModel::exposed_ms() const {
  if (even_gradients) {
    const double count = overlap ? even_bucket_count(*this) : 1;
    return std::max(transfer_ms() / count, transfer_ms() - backward_ms() * (1 - 1 / count));
  }
  const std::vector<ParameterRange> ranges = ranges_of(layers);
  // Times are counted from the end of backward. The loss goes first, as backward begins.
  double link_free_ms = link_scale * link.allreduce_ms(sizeof(float), ranks) - backward_ms();
  std::size_t last_layer = 0;
  for (const ParameterRange& bucket : buckets_of(*this)) {
    while (last_layer + 1 < ranges.size() && ranges[last_layer].end < bucket.end) ++last_layer;
    const double ready_ms = overlap ? -backward_scale * layers[layers.size() - 1 - last_layer].lead_ms : 0;
    link_free_ms = std::max(link_free_ms, ready_ms) + bucket_ms(*this, static_cast<double>(bucket.size()));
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
  // No real model's gradients come more evenly than this.
  const double least_mib = even_gradients ? 4 : 1.0 / 64;
  for (double mib = 4096; mib >= std::max(least_mib, total_mib / kMostBuckets); mib /= 2) {
    if (mib >= 2 * total_mib && mib > least_mib) continue;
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
