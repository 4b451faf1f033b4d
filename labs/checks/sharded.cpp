#include <array>
#include <limits>

#include "api/lockstep_labs.hpp"
#include "comm/transport/transport.hpp"
#include "engine/io/plural.hpp"
#include "kernels/optimizer/optimizer.hpp"
#include "labs/checks/checks.hpp"
#include "labs/harness/rows.hpp"
#include "labs/harness/simulated_ranks.hpp"
#include "labs/harness/test_values.hpp"

namespace lockstep::lab {
namespace {

constexpr float kCheckedRate = 0.1F;

ParameterRange shard_range(std::span<float> row, int rank, int ranks) {
  const Matrix shard = shard_of(as_matrix(row), rank, ranks);
  const Index begin = first_column(shard, as_matrix(row));
  return {begin, begin + shard.cols};
}

// Carries a collective out once every rank has called it.
class Meeting {
 public:
  struct Call {
    std::string name;
    bool sums = false;
    bool gathers = false;
    std::span<float> row;
    int line = 0;

    std::string text() const { return fmt::format("{} of {} at line {}", name, counted(row.size(), "value"), line); }
  };

  Meeting(Checker& checker, SimulatedRanks& ranks) : checker_(checker), ranks_(ranks), calls_(ranks.size()) {}

  int size() const { return ranks_.size(); }

  void join(int rank, const Call& call) {
    calls_[rank] = call;
    if (++arrived_ < size()) return ranks_.wait(rank, "in " + call.text());
    arrived_ = 0;
    for (int other = 0; other < size(); ++other) {
      ranks_.wake(other);
      if (calls_[other].name == calls_[0].name && calls_[other].row.size() == calls_[0].row.size()) continue;
      checker_.fail(
          "Rank 0 calls {}, but rank {} calls {}. All ranks must call the same collectives in the same order, and each "
          "passes a whole row, not its shard.",
          calls_[0].text(), other, calls_[other].text());
    }
    carry_out(call);
  }

  std::vector<Call> history;

 private:
  void carry_out(const Call& call) {
    history.push_back(call);
    for (int owner = 0; owner < size(); ++owner) {
      const ParameterRange shard = shard_range(call.row, owner, size());
      for (Index i = shard.begin; i < shard.end; ++i) {
        float value = 0;
        for (int rank = 0; rank < size(); ++rank) value += call.sums || rank == owner ? calls_[rank].row[i] : 0;
        for (int rank = 0; rank < size(); ++rank)
          calls_[rank].row[i] = call.gathers || rank == owner ? value : std::numeric_limits<float>::quiet_NaN();
      }
    }
  }

  Checker& checker_;
  SimulatedRanks& ranks_;
  std::vector<Call> calls_;
  int arrived_ = 0;
};

class SimulatedCollectives final : public Collectives {
 public:
  SimulatedCollectives(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return meeting_.size(); }
  std::span<float> shard(std::span<float> row) const override {
    return as_span(shard_of(as_matrix(row), rank_, size()));
  }
  void all_reduce(std::span<float> row, int line) override {
    meeting_.join(rank_, {.name = "all_reduce", .sums = true, .gathers = true, .row = row, .line = line});
  }
  void reduce_scatter(std::span<float> row, int line) override {
    meeting_.join(rank_, {.name = "reduce_scatter", .sums = true, .row = row, .line = line});
  }
  void all_gather(std::span<float> row, int line) override {
    meeting_.join(rank_, {.name = "all_gather", .gathers = true, .row = row, .line = line});
  }

 private:
  Meeting& meeting_;
  int rank_;
};

struct OptimizerRank : Immovable {
  OptimizerRank(Meeting& meeting, int rank, const std::vector<float>& start, float its_max_norm)
      : weights(start), gradients(start.size()), collectives(meeting, rank), max_norm(its_max_norm) {}

  std::span<float> allocate(std::size_t count) { return state.emplace_back(count); }

  std::vector<float> weights;
  std::vector<float> gradients;
  std::deque<std::vector<float>> state;
  SimulatedCollectives collectives;
  float max_norm;
  ShardedSetup setup{weights,  gradients,   kCheckedRate,
                     max_norm, collectives, std::bind_front(&OptimizerRank::allocate, this)};
  std::unique_ptr<ShardedOptimizer> optimizer;
};

// The student's optimizer on each rank, beside the engine's Adam on the summed gradients.
class OptimizerTrial {
 public:
  OptimizerTrial(Checker& checker, int size, Index weights, bool clips)
      : checker_(checker),
        clips_(clips),
        simulation_(checker, size, "Every rank must call every collective."),
        meeting_(checker, simulation_),
        expected_(random_values(weights, 0)),
        mean_(weights),
        mean_square_(weights) {
    for (int rank = 0; rank < size; ++rank) ranks_.emplace_back(meeting_, rank, expected_, max_norm());
    // Adam hardly depends on the gradient's scale, so a wrong norm shows only if some steps are clipped and some not.
    for (Index number = 1; const float scale : {4.0F, 0.5F, 9.0F, 0.3F}) step(number++, scale);
  }

  const std::deque<OptimizerRank>& ranks() const { return ranks_; }
  const std::vector<Meeting::Call>& last_steps_calls() const { return meeting_.history; }

 private:
  // It is about the norm of a gradient of scale 1.
  float max_norm() const {
    return clips_ ? std::sqrt(static_cast<float>(expected_.size() * simulation_.size()) / 3) : 1e9F;
  }

  void step(Index number, float scale) {
    checker_.begin(fmt::format("step {}, with {} and {}, {}", number, counted(ranks_.size(), "rank"),
                               counted(expected_.size(), "weight"),
                               clips_ ? "where steps 1 and 3 need clipping" : "where no step needs clipping"));
    std::vector<float> sum(expected_.size());
    for (OptimizerRank& rank : ranks_) {
      const std::vector<float> drawn = random_values(std::ssize(sum), 100 * number + rank.collectives.rank());
      for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += rank.gradients[i] = scale * drawn[i];
    }
    const std::vector<float> before = ranks_.front().weights;
    float squared_norm = 0;
    for (const float gradient : sum) squared_norm += gradient * gradient;
    run_on_cpu(AdamStep{.update = {.weights = as_matrix(expected_),
                                   .gradients = as_matrix(sum),
                                   .clipping = {&squared_norm, max_norm()},
                                   .learning_rate = kCheckedRate},
                        .mean = as_matrix(mean_),
                        .mean_square = as_matrix(mean_square_),
                        .step = number},
               1);

    meeting_.history.clear();
    simulation_.run([&](int rank) {
      OptimizerRank& own = ranks_[rank];
      if (!own.optimizer) own.optimizer = checker_.solution<entry::Sharded>(rank)(own.setup);
      own.optimizer->step(number);
    });
    for (int owner = 0; owner < simulation_.size(); ++owner) compare_shard(owner, before);
  }

  void compare_shard(int owner, const std::vector<float>& before) {
    const ParameterRange shard = shard_range(expected_, owner, simulation_.size());
    for (Index i = shard.begin; i < shard.end; ++i) {
      const float owners = ranks_[owner].weights[i];
      if (!is_near(owners, expected_[i])) {
        checker_.fail("On rank {}, whose shard is [{}, {}), weight {} is {:.5g} and should be {:.5g}. {}", owner,
                      shard.begin, shard.end, i, owners, expected_[i], guess_cause(owners, before[i]));
      }
      for (int rank = 0; rank < simulation_.size(); ++rank) {
        if (ranks_[rank].weights[i] == owners) continue;
        checker_.fail(
            "Rank {} has updated weight {} to {:.5g}, but on rank {} it is {:.5g}. The next forward pass needs all the "
            "new weights on every rank.",
            owner, i, owners, rank, ranks_[rank].weights[i]);
      }
    }
  }

  const char* guess_cause(float actual, float before) const {
    if (std::isnan(actual))
      return "After reduce_scatter, the gradients outside a rank's shard are undefined, here NaN.";
    if (actual == before) return "It has not changed in this step.";
    if (clips_) return "Is the norm that of the whole summed gradient? Each rank has only its shard of that.";
    return "Was it updated with the sum of all ranks' gradients, and with its own state?";
  }

  Checker& checker_;
  bool clips_;
  SimulatedRanks simulation_;
  Meeting meeting_;
  std::vector<float> expected_;
  std::vector<float> mean_;
  std::vector<float> mean_square_;
  std::deque<OptimizerRank> ranks_;
};

template <bool Clips>
void trains_like_adam(Checker& checker) {
  for (const int ranks : {2, 4, 1}) const OptimizerTrial trial(checker, ranks, 32, Clips);
}

void uneven_shards(Checker& checker) {
  for (const bool clips : {false, true}) {
    for (const auto& [ranks, weights] : {std::pair{2, 21}, {3, 1001}, {4, 10}, {8, 3}})
      const OptimizerTrial trial(checker, ranks, weights, clips);
  }
}

constexpr int kShardingRanks = 4;
constexpr Index kShardedWeights = 4000;

void state_is_sharded(Checker& checker) {
  constexpr Index kNeeded = 2 * kShardedWeights / kShardingRanks;
  constexpr Index kSpare = 16;
  const OptimizerTrial trial(checker, kShardingRanks, kShardedWeights, true);
  for (const OptimizerRank& rank : trial.ranks()) {
    Index taken = 0;
    Index used = 0;
    for (const std::vector<float>& row : rank.state) {
      taken += std::ssize(row);
      used += std::ssize(row) - std::ranges::count(row, 0.0F);
    }
    if (taken > kNeeded + kSpare) {
      checker.fail(
          "The weights are right, but rank {} keeps {} values of state. It needs only {}: Adam's two for each of the "
          "{} weights of its shard.",
          rank.collectives.rank(), taken, kNeeded, kNeeded / 2);
    }
    if (used < kNeeded - kSpare) {
      checker.fail(
          "The weights are right, but rank {} has only {} of Adam's {} values in memory from setup.allocate. Keep them "
          "all there, where they can be counted.",
          rank.collectives.rank(), used, kNeeded);
    }
  }
  checker.result(fmt::format("Each of {} ranks keeps {} values of state, and not {}.", kShardingRanks, kNeeded,
                             2 * kShardedWeights));
}

void no_extra_traffic(Checker& checker) {
  const OptimizerTrial trial(checker, kShardingRanks, kShardedWeights, true);
  double allreduces = 0;
  std::string calls;
  for (const Meeting::Call& call : trial.last_steps_calls()) {
    allreduces += (call.sums && call.gathers ? 1 : 0.5) * static_cast<double>(call.row.size()) / kShardedWeights;
    if (calls.size() < 500) calls += "\n  " + call.text();
  }
  if (allreduces > 1.01) {
    checker.fail(
        "The weights are right, but a step sends {:.2g} times the bytes of one all_reduce of the gradients. A "
        "reduce_scatter and an all_gather each send half as much as that. You call:{}",
        allreduces, calls);
  }
}

}  // namespace

Checks sharded_checks() {
  static constexpr std::array kChecks{Check{"Every rank gets Adam's weights", trains_like_adam<false>},
                                      Check{"Clipping uses the norm of the whole gradient", trains_like_adam<true>},
                                      Check{"Shards may be short or empty", uneven_shards},
                                      Check{"Each rank keeps the state of its shard alone", state_is_sharded},
                                      Check{"A step sends no more than one allreduce", no_extra_traffic}};
  return kChecks;
}

}  // namespace lockstep::lab
