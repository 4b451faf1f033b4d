// A solution of the lab on a sharded optimizer.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <lockstep_labs.hpp>
#include <span>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

class MyOptimizer final : public ShardedOptimizer {
 public:
  explicit MyOptimizer(const ShardedSetup& setup)
      : setup_(setup),
        mean_(setup.allocate(setup.ranks.shard(setup.weights).size())),
        mean_square_(setup.allocate(mean_.size())) {}

  void step(Index number) override {
    Collectives& ranks = setup_.ranks;
    ranks.reduce_scatter(setup_.gradients);
    const std::span<float> gradients = ranks.shard(setup_.gradients);
    float squared_norm = sum_of_squares(gradients);
    ranks.all_reduce(std::span(&squared_norm, 1));
    update(ranks.shard(setup_.weights), gradients, clipping_scale(squared_norm), number);
    ranks.all_gather(setup_.weights);
  }

 private:
  // Adam, for any part of the weights. Its state for weights[i] is mean_[i] and mean_square_[i].
  void update(std::span<float> weights, std::span<const float> gradients, float scale, Index number) {
    const auto unbias_mean = static_cast<float>(1 / (1 - std::pow(0.9, number)));
    const auto unbias_square = static_cast<float>(1 / (1 - std::pow(0.999, number)));
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const float gradient = scale * gradients[i];
      mean_[i] += 0.1F * (gradient - mean_[i]);
      mean_square_[i] += 0.001F * (gradient * gradient - mean_square_[i]);
      weights[i] -=
          setup_.learning_rate * unbias_mean * mean_[i] / (std::sqrt(unbias_square * mean_square_[i]) + 1e-8F);
    }
  }

  // The factor that clips a gradient with this squared norm.
  float clipping_scale(float squared_norm) const {
    return std::min(1.0F, setup_.max_norm / (std::sqrt(squared_norm) + 1e-6F));
  }

  static float sum_of_squares(std::span<const float> values) {
    double sum = 0;
    for (const float value : values) sum += value * value;
    return static_cast<float>(sum);
  }

  const ShardedSetup& setup_;
  std::span<float> mean_;
  std::span<float> mean_square_;
};

}  // namespace

LOCKSTEP_LAB(sharded, MyOptimizer);
