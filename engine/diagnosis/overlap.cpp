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

double allreduce_ms(const ExchangeModel& model, double elements, DType type) {
  return model.link_scale * model.link.allreduce_ms(elements * static_cast<double>(size_of(type)), model.ranks);
}

// What a bucket takes that can begin as soon as its gradients are ready, and what must wait for all the others.
struct BucketTime {
  double early_ms = 0;
  double late_ms = 0;
};

BucketTime bucket_time(const ExchangeModel& model, double elements) {
  if (model.kind == ExchangeKind::allreduce) return {allreduce_ms(model, elements, model.type)};
  if (model.kind == ExchangeKind::powersgd) {
    const double kept = model.traits.powersgd_bytes / sizeof(float) / static_cast<double>(model.elements());
    return {2 * allreduce_ms(model, kept * elements / 2, DType::f32)};
  }
  const double scatter_ms = allreduce_ms(model, elements, model.type) / 2;
  const double gather_ms = allreduce_ms(model, elements, model.traits.weight_type) / 2;
  return model.traits.clips ? BucketTime{scatter_ms, gather_ms} : BucketTime{scatter_ms + gather_ms};
}

// A sharded exchange ends by summing the shards' norms.
double closing_ms(const ExchangeModel& model) {
  return model.kind == ExchangeKind::sharded ? allreduce_ms(model, 1, DType::f32) : 0;
}

// Even gradients go in equal buckets, by default of the size that PyTorch's DDP uses.
double even_bucket_count(const ExchangeModel& model) {
  constexpr double kUsualMib = 25;
  const auto element_bytes = static_cast<double>(size_of(model.type));
  return std::ceil(static_cast<double>(model.elements()) /
                   std::ceil(model.bucket_mib.value_or(kUsualMib) * kMebibyte / element_bytes));
}

}  // namespace

void ExchangeModel::describe(const RunProfile& run, const RankProfile& rank) {
  traits = run.exchange;
  type = run.gradient_type;
  for (const ExchangeKind each : {ExchangeKind::sharded, ExchangeKind::powersgd}) {
    if (traits.name == name_of(each)) kind = each;
  }
  // The account of the other exchanges has only the arithmetic that backward did not hide. A replay is not sharded.
  optimizer_ms = rank.account[Part::optimizer];
  if (kind != ExchangeKind::allreduce && rank.replay.optimizer_ms > 0) {
    optimizer_ms = rank.replay.optimizer_ms;
  } else if (kind == ExchangeKind::sharded) {
    optimizer_ms = rank.exchange_arithmetic_ms * run.rank_count();
  }
  if (kind == ExchangeKind::powersgd) compression_ms = rank.exchange_arithmetic_ms;
}

Index ExchangeModel::elements() const {
  Index sum = 0;
  for (const LayerProfile& layer : layers) sum += layer.elements;
  return sum;
}

double ExchangeModel::backward_ms() const {
  double ms = 0;
  for (const LayerProfile& layer : layers) ms += backward_scale * layer.backward_ms;
  return ms;
}

double ExchangeModel::transfer_ms() const {
  double ms = closing_ms(*this);
  const auto add = [&](double count, double size) {
    const BucketTime time = bucket_time(*this, size);
    ms += count * (time.early_ms + time.late_ms);
  };
  if (even_gradients) {
    add(even_bucket_count(*this), static_cast<double>(elements()) / even_bucket_count(*this));
  } else {
    for (const ParameterRange& bucket : buckets_of(*this)) add(1, static_cast<double>(bucket.size()));
  }
  return ms;
}

double ExchangeModel::exposed_ms() const {
  if (!overlap && even_gradients) return transfer_ms();
  if (even_gradients) {
    const double count = even_bucket_count(*this);
    const auto [early_ms, late_ms] = bucket_time(*this, static_cast<double>(elements()) / count);
    return std::max(early_ms, count * early_ms - backward_ms() * (1 - 1 / count)) + count * late_ms + closing_ms(*this);
  }
  const std::vector<ParameterRange> ranges = ranges_of(layers);
  // Times are counted from the end of backward. The loss goes first, as backward begins.
  double link_free_ms = allreduce_ms(*this, 1, DType::f32) - backward_ms();
  double late_ms = closing_ms(*this);
  std::size_t last_layer = 0;
  for (const ParameterRange& bucket : buckets_of(*this)) {
    while (last_layer + 1 < ranges.size() && ranges[last_layer].end < bucket.end) ++last_layer;
    const double ready_ms = overlap ? -backward_scale * layers[layers.size() - 1 - last_layer].lead_ms : 0;
    const BucketTime time = bucket_time(*this, static_cast<double>(bucket.size()));
    link_free_ms = std::max(link_free_ms, ready_ms) + time.early_ms;
    late_ms += time.late_ms;
  }
  return std::max(link_free_ms + late_ms, 0.0);
}

double ExchangeModel::update_ms() const {
  // PowerSGD's three passes move about as many bytes as Adam's update, and its small products and launches as much
  // again.
  constexpr double kCompressionOverOptimizer = 2;
  if (kind == ExchangeKind::sharded) return optimizer_ms / ranks;
  return optimizer_ms +
         (kind == ExchangeKind::powersgd ? compression_ms.value_or(kCompressionOverOptimizer * optimizer_ms) : 0);
}

double ExchangeModel::added_ms() const {
  const double lost_ms = contention > 0 ? contention * (transfer_ms() - exposed_ms()) : 0;
  if (lost_ms <= 0 || backward_ms() <= 0) return exposed_ms() + update_ms();
  ExchangeModel slowed = *this;
  slowed.backward_scale *= 1 + lost_ms / backward_ms();
  return lost_ms + slowed.exposed_ms() + update_ms();
}

std::optional<double> ExchangeModel::best_bucket_mib() const {
  constexpr double kClearlyLess = 0.97;
  constexpr double kMostBuckets = 4096;
  const double total_mib = static_cast<double>(elements() * size_of(type)) / kMebibyte;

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
