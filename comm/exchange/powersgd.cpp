// PowerSGD (Vogels, Karimireddy and Jaggi, 2019) sends two thin factors in place of each matrix's gradient.
//
//   M = gradient + error    P = M Q    allreduce P    orthonormalize P    Q = M^T P    allreduce Q    gradient = P Q^T
//
// What the approximation misses stays in `error` and is sent in later steps, and each step's Q starts the next. Both
// sums are linear in the ranks' M, so the result does not depend on the number of ranks, except by rounding. Vectors
// and small matrices travel whole, behind P.

#include "comm/exchange/allreduce.hpp"
#include "kernels/low_rank/low_rank.hpp"
#include "kernels/rows/rows.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep {
namespace {

ExchangeSetup with_fp32_on_the_wire(ExchangeSetup setup) {
  setup.gradient_type = DType::f32;
  return setup;
}

class PowerSgdExchange final : public AllreduceExchange {
 public:
  explicit PowerSgdExchange(const ExchangeSetup& setup)
      : AllreduceExchange(with_fp32_on_the_wire(setup)), rank_(setup.options.powersgd_rank) {
    require(rank_ > 0 && rank_ <= kLargestLowRank, "PowerSGD's rank is from 1 to 32");
    for (const ParameterRange& bucket : setup.buckets) plan_group(bucket);
  }

  ExchangeDescription describe() const override {
    ExchangeDescription description{.name = name_of(ExchangeKind::powersgd), .state = state_};
    for (const Group& group : groups_) {
      description.bucket_bytes.push_back(static_cast<double>(group.first.bytes() + group.second.bytes()));
    }
    return description;
  }

 private:
  // The tensors that end in one bucket.
  struct Group {
    std::vector<LowRankMatrix> matrices;
    Matrix first;   // every P, and the tensors that travel whole
    Matrix second;  // every Q
    std::vector<Segment> pack;
    std::vector<Segment> unpack;
  };

  bool sends() const override { return true; }
  bool compresses(const NamedParameter& tensor) const {
    return powersgd_elements(tensor.shape, rank_) < tensor.range.size();
  }

  void plan_group(ParameterRange bucket) {
    std::vector<std::size_t> members;
    Index first_size = 0;
    Index second_size = 0;
    for (std::size_t index = 0; index < setup_.parameters.size(); ++index) {
      const NamedParameter& tensor = setup_.parameters[index];
      if (tensor.range.end <= bucket.begin || tensor.range.end > bucket.end) continue;
      members.push_back(index);
      first_size += compresses(tensor) ? rank_ * tensor.shape[0] : tensor.range.size();
      second_size += compresses(tensor) ? rank_ * (tensor.range.size() / tensor.shape[0]) : 0;
    }
    const auto row = [&](Index size) { return size > 0 ? setup_.allocate(DType::f32, 1, size) : Matrix{}; };
    Group& group = groups_.emplace_back(Group{.first = row(first_size), .second = row(second_size)});
    float* first = group.first.at<float>();
    float* second = group.second.at<float>();
    float* own_second = row(second_size).at<float>();
    for (const std::size_t index : members) {
      const NamedParameter& tensor = setup_.parameters[index];
      float* const gradient = setup_.gradients.at<float>(0, tensor.range.begin);
      if (!compresses(tensor)) {
        group.pack.push_back({gradient, first, tensor.range.size()});
        group.unpack.push_back({first, gradient, tensor.range.size()});
        first += tensor.range.size();
        continue;
      }
      const auto rows = static_cast<int>(tensor.shape[0]);
      const auto cols = static_cast<int>(tensor.range.size() / rows);
      group.matrices.push_back({rows, cols, gradient, new_error(tensor.name, rows, cols), first, second, own_second,
                                new_q(tensor.name, index, cols)});
      first += Index{rank_} * rows;
      second += Index{rank_} * cols;
      own_second += Index{rank_} * cols;
    }
  }

  float* new_error(const std::string& name, Index rows, Index cols) {
    const Matrix error = setup_.allocate(DType::f32, rows, cols);
    state_.push_back({"error." + name, error, /*by_rank=*/true});
    setup_.stream.zero(error.data, error.bytes());
    setup_.stream.synchronize();
    return error.at<float>();
  }

  // It depends on the seed and the tensor alone, so it is the same on every rank.
  float* new_q(const std::string& name, std::size_t index, Index cols) {
    const Matrix q = setup_.allocate(DType::f32, rank_, cols);
    state_.push_back({"q." + name, q});
    const RandomKey key = RandomKey(setup_.options.seed, RandomUse::compression).child(index);
    std::vector<float> values(q.size());
    for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = key.symmetric(i);
    setup_.stream.copy(q.data, values.data(), q.bytes());
    setup_.stream.synchronize();
    return q.at<float>();
  }

  void send(int bucket) override {
    const Group& group = groups_[bucket];
    compute(LowRankStage::project, bucket);
    copy_segments(group.pack, setup_.stream);
    sum(group.first, bucket);
    compute(LowRankStage::factorize, bucket);
    copy_segments(group.unpack, setup_.stream);
    sum(group.second, bucket);
    compute(LowRankStage::reconstruct, bucket);
  }

  void compute(LowRankStage stage, int bucket) {
    setup_.spans.begin(setup_.stream, Activity::compression, bucket);
    for (std::span<const LowRankMatrix> rest = groups_[bucket].matrices; !rest.empty();) {
      LowRankStep step{stage, rank_, static_cast<int>(std::min<std::size_t>(rest.size(), LowRankStep::kMostMatrices))};
      std::copy_n(rest.begin(), step.count, std::begin(step.matrices));
      launch(step, setup_.stream);
      rest = rest.subspan(step.count);
    }
  }

  void sum(Matrix factors, int bucket) {
    if (setup_.transport == nullptr) return;
    setup_.spans.begin(setup_.stream, Activity::exchange, bucket);
    if (factors.present()) setup_.transport->all_reduce(factors, setup_.stream);
  }

  int rank_;  // of the approximation
  std::vector<Group> groups_;
  std::vector<ExchangeTensor> state_;
};

}  // namespace

Index powersgd_elements(const std::vector<Index>& shape, int rank) {
  const Index whole = elements_of(shape);
  const Index factors = rank * (shape[0] + whole / shape[0]);
  return 2 * factors <= whole ? factors : whole;
}

std::unique_ptr<Exchange> make_powersgd_exchange(const ExchangeSetup& setup) {
  return std::make_unique<PowerSgdExchange>(setup);
}

}  // namespace lockstep
