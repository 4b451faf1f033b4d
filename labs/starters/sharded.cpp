// A sharded optimizer. The lab's page is docs/course/labs/sharded.md.
// Check this file with `lockstep lab check FILE`.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <lockstep_labs.hpp>
#include <span>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

// As it stands this is correct, but every rank keeps all of Adam's state and repeats the same update. Each rank has one
// object for the whole run. A row is a std::span<float>, and std::span(&number, 1) is a row of one float.
//
//   setup_.weights, setup_.gradients  Rows with an element for each weight of the model.
//   setup_.allocate(count)            Returns a row of zeros. Take all of Adam's state from here.
//   setup_.ranks.shard(row)           This rank's part of a row. It may be shorter than another rank's, or empty.
//   setup_.ranks.all_reduce(row)      Every element becomes its sum over all ranks.
//   setup_.ranks.reduce_scatter(row)  Only this rank's shard of the row gets its sums. The rest becomes undefined.
//   setup_.ranks.all_gather(row)      Each shard of the row gets the values that its owner has there.
//
// The last three take a whole row, and return once all ranks have called them.
class MyOptimizer final : public ShardedOptimizer {
 public:
  // TODO 1: keep state only for this rank's shard.
  explicit MyOptimizer(const ShardedSetup& setup)
      : setup_(setup),
        mean_(setup.allocate(setup.weights.size())),
        mean_square_(setup.allocate(setup.weights.size())) {}

  // The gradients are this rank's own. Afterwards every rank must have all the new weights. Steps count from 1.
  void step(Index number) override {
    // TODO 2: get the sums of this rank's shard alone, and update only that shard.
    // TODO 3: clip by the norm of the whole summed gradient, which no rank has any more.
    // TODO 4: give every rank the others' new weights.
    setup_.ranks.all_reduce(setup_.gradients);
    const float squared_norm = sum_of_squares(setup_.gradients);
    update(setup_.weights, setup_.gradients, clipping_scale(squared_norm), number);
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
