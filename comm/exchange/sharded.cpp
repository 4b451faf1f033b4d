// Each rank updates one shard of every bucket, and keeps the optimizer's state for that shard alone (ZeRO's first
// stage).
//
//   compute    | backward 1 |        backward 0          |            wait            |
//   exchange                | scatter | update | gather | | scatter | update | gather |
//
// A reduce-scatter and an all-gather move as many bytes as an allreduce, but the weights can come back in 16 bits.
// Backward has finished with a bucket's weights, so their update and their way back overlap it too. Only clipping
// and loss scaling prevent that, because they need the norm of the whole gradient first.
#include "comm/exchange/allreduce.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/reduce/reduce.hpp"
#include "kernels/rows/rows.hpp"

namespace lockstep {
namespace {

class ShardedExchange final : public AllreduceExchange {
 public:
  explicit ShardedExchange(const ExchangeSetup& setup)
      : AllreduceExchange(setup),
        last_bucket_(static_cast<int>(setup.buckets.size()) - 1),
        operands_(setup.rounded_weights.present() ? setup.rounded_weights : setup.weights),
        squared_norm_(setup.allocate(DType::f32, 1, 1)) {
    for (int bucket = 0; bucket <= last_bucket_; ++bucket) {
      const Matrix own = own_part_of(setup.weights, bucket);
      shards_.push_back({first_column(own, setup.weights), first_column(own, setup.weights) + own.cols});
    }
    plan_extras();
  }

  void update(WeightUpdater& /*optimizer*/, Stream& compute) override { finish_sending(compute); }
  void connect(ShardUpdater& optimizer) override { optimizer_ = &optimizer; }

  void gather_weights(Stream& compute) override {
    if (operands_.dtype == DType::f32) return;
    wait_for(compute);
    for (int bucket = 0; bucket <= last_bucket_; ++bucket) {
      setup_.transport->all_gather(part_of(setup_.weights, bucket), setup_.stream);
    }
    hand_back_to(compute);
  }

  ExchangeDescription describe() const override {
    ExchangeDescription description{.name = name_of(ExchangeKind::sharded), .shards = shards_};
    for (const ParameterRange& bucket : setup_.buckets) {
      const Index each_way = size_of(setup_.gradient_type) + size_of(operands_.dtype);
      description.bucket_bytes.push_back(static_cast<double>(bucket.size() * each_way) / 2);
    }
    return description;
  }

 private:
  Matrix own_part_of(Matrix row, int bucket) const { return shard_of(part_of(row, bucket), setup_.rank, setup_.ranks); }
  Matrix norms() const { return extras_.col_range(0, last_bucket_ + 1); }
  Matrix vectors() const { return extras_.col_range(norms().cols, extras_.cols - norms().cols); }
  void begin(Activity activity, int bucket) { setup_.spans.begin(setup_.stream, activity, bucket); }

  // Layers add their biases in fp32, so the vectors among the weights need more than their 16-bit copy. Each rank puts
  // those of its shards into a row of zeros, and the sum of those rows has them all.
  void plan_extras() {
    std::vector<ParameterRange> vectors;
    Index size = last_bucket_ + 1;
    for (const NamedParameter& parameter : setup_.parameters) {
      if (parameter.shape.size() > 1 || operands_.dtype == DType::f32) continue;
      size += vectors.emplace_back(parameter.range).size();
    }
    extras_ = setup_.allocate(DType::f32, 1, size);
    float* const weights = setup_.weights.at<float>();
    float* packed = extras_.at<float>(0, last_bucket_ + 1);
    for (const ParameterRange& vector : vectors) {
      unpack_.push_back({packed, weights + vector.begin, vector.size()});
      for (const ParameterRange& shard : shards_) {
        const ParameterRange own{std::max(vector.begin, shard.begin), std::min(vector.end, shard.end)};
        if (own.size() > 0) pack_.push_back({weights + own.begin, packed + (own.begin - vector.begin), own.size()});
      }
      packed += vector.size();
    }
  }

  void send(int bucket) override {
    require(optimizer_ != nullptr, "connect() comes before a sharded exchange's first step");
    begin(Activity::exchange, bucket);
    if (bucket == 0) setup_.stream.zero(extras_.data, extras_.bytes());
    const Matrix own = own_part_of(setup_.gradients, bucket);
    if (rounded_.present()) {
      launch(Convert{.from = part_of(setup_.gradients, bucket), .to = part_of(rounded_, bucket)}, setup_.stream);
      setup_.transport->reduce_scatter(part_of(rounded_, bucket), setup_.stream);
      launch(Convert{.from = own_part_of(rounded_, bucket), .to = own}, setup_.stream);
    } else {
      setup_.transport->reduce_scatter(part_of(setup_.gradients, bucket), setup_.stream);
    }

    // The norm also tells every rank of a gradient that is not finite, which otherwise only its owner would see.
    begin(Activity::optimizer, bucket);
    launch(SumOfSquares{own, norms().at<float>(0, bucket)}, setup_.stream);
    if (!optimizer_->clips()) update_and_gather(bucket);
    if (bucket == last_bucket_) end_step();
  }

  void update_and_gather(int bucket) {
    optimizer_->update_shard(bucket, squared_norm_.at<float>(), setup_.stream);
    begin(Activity::exchange, bucket);
    setup_.transport->all_gather(part_of(operands_, bucket), setup_.stream);
  }

  void end_step() {
    const auto add_norms = [&] { launch(ColumnSum{norms().reshaped(norms().cols, 1), squared_norm_}, setup_.stream); };
    const bool clips = optimizer_->clips();
    if (clips) {
      begin(Activity::exchange, last_bucket_);
      setup_.transport->all_reduce(norms(), setup_.stream);
      add_norms();
      for (int bucket = 0; bucket <= last_bucket_; ++bucket) {
        begin(Activity::optimizer, bucket);
        update_and_gather(bucket);
      }
    }
    copy_segments(pack_, setup_.stream);
    if (const Matrix rest = clips ? vectors() : extras_; rest.cols > 0)
      setup_.transport->all_reduce(rest, setup_.stream);
    copy_segments(unpack_, setup_.stream);
    if (!clips) add_norms();
    optimizer_->end_update(squared_norm_.at<float>(), setup_.stream);
  }

  int last_bucket_;
  Matrix operands_;  // the weights that matrix products read
  Matrix squared_norm_;
  Matrix extras_;  // each bucket's squared norm, and then the vectors: one allreduce carries them all
  std::vector<ParameterRange> shards_;
  std::vector<Segment> pack_;
  std::vector<Segment> unpack_;
  ShardUpdater* optimizer_ = nullptr;
};

}  // namespace

std::unique_ptr<Exchange> make_sharded_exchange(const ExchangeSetup& setup) {
  if (setup.transport == nullptr) return make_allreduce_exchange(setup);  // the one shard is everything
  return std::make_unique<ShardedExchange>(setup);
}

}  // namespace lockstep
