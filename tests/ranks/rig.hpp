// Trains in this process, on the first one, two or three ranks of the job.
#pragma once

#include <gtest/gtest.h>

#include "engine/run/loop.hpp"
#include "models/lstm.hpp"
#include "tests/support/files.hpp"
#include "tests/support/weights.hpp"

namespace lockstep::testing {

constexpr int kMostRanks = 3;

struct Recipe {
  DataOptions data;
  LstmOptions model;
  TrainerOptions trainer;
  LoopOptions loop{.steps = 5};
  Precision precision = Precision::fp32;
  std::optional<std::filesystem::path> init;
  // Faults, to show that the comparisons would notice them.
  std::optional<std::string> zeroed_gradient;
  std::optional<std::size_t> skipped_bucket;
  std::function<std::unique_ptr<Loss>()> make_loss;  // optional
};

struct Trained {
  Weights initial;
  Weights weights;
  std::vector<double> losses;
  std::size_t buckets = 0;
  TrainingResult result;
};

class Rig : public Immovable {
 public:
  Rig(const World& job, const PlacementOptions& placement) : job_(job), placement_(placement) {}

  const World& job() const { return job_; }
  bool on_gpu() const { return placement_.device == DeviceKind::cuda; }
  // Null on a rank that is not among the first `ranks`. Every rank of the job calls this, and train().
  Platform* platform(int ranks, Precision precision);
  // Checks that all ranks end with the same bits. Empty on a rank that took no part.
  Trained train(Recipe recipe, int ranks);

 private:
  struct Team {
    std::unique_ptr<World> world;
    std::unique_ptr<Platform> platform;
  };

  const World& job_;
  PlacementOptions placement_;
  std::map<std::pair<int, Precision>, Team> teams_;  // kept, since NCCL is slow to connect
};

// GoogleTest makes the test objects itself, so main hands over the rig through the class.
class RankTest : public ::testing::Test {
 public:
  static inline Rig* rig = nullptr;

 protected:
  static bool is_judge() { return rig->job().is_root(); }

  TemporaryFolder folder_;
};

}  // namespace lockstep::testing
