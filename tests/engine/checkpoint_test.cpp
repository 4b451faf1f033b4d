// The checkpoint's format, and the schedule and early stopping whose position it holds.
#include "engine/run/checkpoint.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "engine/io/files.hpp"
#include "engine/run/early_stopping.hpp"
#include "kernels/optimizer/schedule.hpp"
#include "kernels/runtime/errors.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

bool same_bits(const Tensors& one, const Tensors& other) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  return std::ranges::equal(one, other, [&](const auto& first, const auto& second) {
    return first.first == second.first && first.second.shape == second.second.shape &&
           std::ranges::equal(first.second.values, second.second.values, {}, bits, bits);
  });
}

bool same(const Checkpoint& one, const Checkpoint& other) {
  return one.settings == other.settings && one.planned_steps == other.planned_steps && one.position == other.position &&
         same_bits(one.weights, other.weights) && same_bits(one.mean, other.mean) &&
         same_bits(one.mean_square, other.mean_square) && same_bits(one.best_weights, other.best_weights);
}

class CheckpointFile : public ::testing::Test {
 protected:
  Index below(Index bound) { return static_cast<Index>(random_() % bound); }
  // Any finite value, denormals included.
  float any_float() { return std::bit_cast<float>(static_cast<std::uint32_t>(random_()) & 0xff7fffffU); }

  std::string any_bytes() {
    std::string bytes(below(12), '\0');
    for (char& byte : bytes) byte = below(4) == 0 ? '%' : static_cast<char>(below(256));
    return bytes;
  }

  Tensors refilled(Tensors tensors) {
    for (auto& entry : tensors) std::ranges::generate(entry.second.values, [&] { return any_float(); });
    return tensors;
  }

  Checkpoint any_checkpoint() {
    Tensors shapes;
    for (Index layer = below(3); layer >= 0; --layer) {
      const std::vector<Index> shape{1 + below(4), 1 + below(4)};
      shapes["layers." + std::to_string(layer)] = {shape, std::vector<float>(shape[0] * shape[1])};
    }
    const Index step = 1 + below(1'000'000'000);
    Checkpoint checkpoint{.planned_steps = step + below(3),
                          .position = {step, below(Index{1} << 50), any_float() / 3.0},
                          .weights = refilled(shapes)};
    for (Index count = below(4); count > 0; --count) checkpoint.settings[any_bytes()] = any_bytes();
    if (below(2) == 0) {
      checkpoint.mean = refilled(shapes);
      checkpoint.mean_square = refilled(shapes);
    }
    if (below(2) == 0) {
      checkpoint.best_weights = refilled(shapes);
      checkpoint.position.best_step = 1 + below(step);
      checkpoint.position.best_loss = any_float() / 7.0;
      checkpoint.position.epochs_since_best = below(10);
    }
    if (below(2) == 0)
      checkpoint.position.scaling = {0.3F * static_cast<float>(1 + below(1 << 20)), step / 3, step / 2};
    return checkpoint;
  }

  void write(const Checkpoint& checkpoint) const {
    TensorFile file = checkpoint_file(checkpoint);
    write_checkpoint(path_, file);
  }

  std::string damaged(std::string bytes) {
    const Index at = below(std::ssize(bytes));
    switch (below(4)) {
      case 0: return bytes.substr(0, at);
      case 1: return bytes.erase(at, 1 + below(8));
      case 2: return bytes.insert(at, any_bytes());
      default: bytes[at] = static_cast<char>(bytes[at] ^ (1 << below(8))); return bytes;
    }
  }

  // Of the stored checkpoint, changed and then given a checksum that matches.
  static std::string error_after(const std::function<void(TensorFile&)>& change) {
    TensorFile file = read_safetensors(fixture("checkpoint-1/checkpoint.safetensors"));
    change(file);
    file.metadata["checksum"] = checksum_of(file);
    return input_error_of([&] { checkpoint_in(file, "it"); });
  }

  std::mt19937_64 random_{20};  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_.path() / "checkpoint";
};

TEST_F(CheckpointFile, AnyStateIsReadBackBitForBitAndNoDamageIsMisread) {
  int refused = 0;
  for (int round = 0; round < 40; ++round) {
    const Checkpoint written = any_checkpoint();
    write(written);
    ASSERT_TRUE(same(read_checkpoint(path_), written)) << "round " << round;
    const std::string bytes = read_file(path_);
    for (int attempt = 0; attempt < 50; ++attempt) {
      std::filesystem::remove(path_);  // rewriting a file in place waits for the disk
      try {
        // Some changes touch only the padding, or add bytes after the end.
        ASSERT_TRUE(same(read_checkpoint(folder_.write("checkpoint", damaged(bytes))), written)) << "round " << round;
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 1900);
}

// Its checksum is taken while it is written, and it goes to the disk in several batches.
TEST_F(CheckpointFile, ALargeOneIsReadBackToo) {
  constexpr Index kValues = 3'000'001;
  const Checkpoint written{.planned_steps = 2,
                           .position = {.step = 1},
                           .weights = refilled({{"large", {{kValues}, std::vector<float>(kValues)}}})};
  write(written);
  EXPECT_TRUE(same(read_checkpoint(path_), written));
}

TEST_F(CheckpointFile, AValueThatIsNotFiniteNeverReplacesAGoodOne) {
  const Checkpoint good = any_checkpoint();
  write(good);
  Checkpoint bad = good;
  bad.weights.begin()->second.values.back() = NAN;
  EXPECT_THROW(write(bad), std::runtime_error);
  EXPECT_TRUE(same(read_checkpoint(path_), good));
}

TEST_F(CheckpointFile, NonsenseIsRefusedEvenWithAGoodChecksum) {
  const auto with = [](const char* key, const char* value) {
    return error_after([&](TensorFile& file) { file.metadata[key] = value; });
  };
  EXPECT_THAT(with("lockstep_checkpoint", "4"), HasSubstr("its format is 4, and this Lockstep reads format 3"));
  EXPECT_THAT(with("lockstep_checkpoint", "3"), HasSubstr("no valid loss_scale"));
  EXPECT_THAT(with("lockstep_checkpoint", "one"), HasSubstr("no valid format"));
  EXPECT_THAT(with("step", "-1"), HasSubstr("no valid step"));
  EXPECT_THAT(with("step", "13"), HasSubstr("steps are out of order"));
  EXPECT_THAT(with("loss", "nan"), HasSubstr("no valid loss"));
  EXPECT_THAT(with("setting.--lr", "%f"), HasSubstr("a setting is malformed"));
  EXPECT_THAT(error_after([](TensorFile& file) { file.tensors.erase("data.optimizer.mean.head.bias"); }),
              HasSubstr("do not match its weights"));
  EXPECT_THAT(input_error_of([] { read_checkpoint(fixture("format-1/model.safetensors")); }),
              HasSubstr("is not a checkpoint"));
}

TEST_F(CheckpointFile, ALossScaleIsReadAndMustMakeSense) {
  const std::filesystem::path stored = fixture("checkpoint-3/checkpoint.safetensors");
  EXPECT_EQ(read_checkpoint(stored).position.scaling, (ScalingProgress{0x1p117F, 3, 3}));
  for (const auto& [key, value] : {std::pair{"loss_scale", "-2"}, {"loss_scale", "0"}, {"skipped_steps", "7"}}) {
    TensorFile file = read_safetensors(stored);
    file.metadata[key] = value;
    file.metadata["checksum"] = checksum_of(file);
    EXPECT_THAT(input_error_of([&] { checkpoint_in(file, "it"); }), HasSubstr("its loss scale is out of range")) << key;
  }
}

void expect_factors(const Schedule& schedule, const std::vector<double>& pytorchs) {
  for (Index step = 1; step <= std::ssize(pytorchs); ++step)
    EXPECT_NEAR(schedule.factor(step), pytorchs[step - 1], 1e-8) << "step " << step;
}

// The rates are what get_last_lr() gave in PyTorch 2.13, for lr=1.
TEST(Schedule, FollowsPyTorch) {
  // CosineAnnealingLR(T_max=6)
  expect_factors({ScheduleKind::cosine, 0, 6}, {1, 0.933012702, 0.75, 0.5, 0.25, 0.066987298});
  // LinearLR(start_factor=1/4, total_iters=3)
  expect_factors({ScheduleKind::constant, 4, 6}, {0.25, 0.5, 0.75, 1, 1, 1});
  // SequentialLR([LinearLR(start_factor=1/3, total_iters=2), CosineAnnealingLR(T_max=7)], milestones=[3])
  expect_factors({ScheduleKind::cosine, 3, 10}, {0.333333333, 0.666666667, 1, 1, 0.950484434, 0.811744901, 0.611260467,
                                                 0.388739533, 0.188255099, 0.049515566});
}

TEST(EarlyStopping, CountsEpochsSinceTheLastFallOfMoreThanMinDelta) {
  const EarlyStopping rule{.patience = 2, .min_delta = 0.1};
  RunPosition position;
  for (const double loss : {double{NAN}, 1.0, 1.5, 0.8, 0.75, 0.72}) {
    EXPECT_FALSE(rule.has_run_out(position));
    ++position.step;
    rule.judge(position, loss);
  }
  EXPECT_TRUE(rule.has_run_out(position));
  EXPECT_EQ(position.best_step, 4);
  EXPECT_EQ(position.best_loss, 0.8);
}

}  // namespace
}  // namespace lockstep::testing
