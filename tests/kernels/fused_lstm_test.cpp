// The fused kernels on a GPU, over shapes that reach each of their paths.
#include <fmt/format.h>

#include <algorithm>

#include "tests/kernels/case_checks.hpp"
#include "tests/support/devices.hpp"

namespace lockstep::testing {
namespace {

using cases::Sizes;

struct Variant {
  const char* name;
  const char* variant;
  bool consumer_limits = false;
};

class FusedLstm : public DeviceTest, public ::testing::WithParamInterface<Variant> {
 protected:
  void SetUp() override {
    open(DeviceKind::cuda);
    if (IsSkipped()) return;
    limits_ = device_->info();
    if (GetParam().consumer_limits) {
      limits_.multiprocessors = std::min(limits_.multiprocessors, 46);
      limits_.shared_memory_per_block = std::min<std::size_t>(limits_.shared_memory_per_block, std::size_t{99} * 1024);
    }
    if (const std::string why = cases::why_unsupported(lstm_, spec(GetParam().variant, {})); !why.empty())
      GTEST_SKIP() << why;
  }

  cases::CaseSpec spec(const char* variant, const Sizes& sizes) const {
    return {variant, Precision::bf16, sizes, limits_};
  }

  void expect_as_close_as_cudnn(const Sizes& sizes) {
    SCOPED_TRACE(fmt::format("batch {}, length {}, inputs {}, hidden {}, directions {}", sizes.batch, sizes.max_length,
                             sizes.inputs, sizes.hidden, sizes.directions));
    cases::Case fused(lstm_, spec(GetParam().variant, sizes), *device_, *stream_);
    const auto expected = fused.expected();
    const auto results = fused.run();
    const auto ours = fused.compare(*results, *expected);
    for (const auto& each : ours) EXPECT_LE(each.error, each.tolerance) << each.tensor;
    EXPECT_TRUE(identical(*results, *fused.run())) << "a second run gave other bits";

    if (const std::string why = cases::why_unsupported(lstm_, spec("cudnn", sizes)); !why.empty())
      GTEST_SKIP() << "cudnn " << why;
    cases::Case library(lstm_, spec("cudnn", sizes), *device_, *stream_);
    const auto theirs = library.compare(*library.run(), *expected);
    for (std::size_t i = 0; i < ours.size(); ++i) {
      EXPECT_LE(ours[i].error, 2 * theirs[i].error) << ours[i].tensor;
      worst_ratio_ = std::max(worst_ratio_, ours[i].error / theirs[i].error);
    }
    RecordProperty("worst_error_over_cudnn", fmt::format("{:.2f}", worst_ratio_));
  }

  cases::Operation lstm_ = cases::all_operations().front();
  DeviceInfo limits_;
  double worst_ratio_ = 0;
};

TEST_P(FusedLstm, RandomShapesAreAsCloseToFloat64AsCudnn) {
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    const auto draw = [&](int what, int least, int most) {
      return least + static_cast<int>(RandomKey().child(seed).child(what).below(most - least + 1));
    };
    // One in each band of 32 hidden units, so every size of group is run.
    const int band = static_cast<int>(seed) * 32;
    expect_as_close_as_cudnn({.batch = draw(0, 1, 70),
                              .lengths = LengthPattern::random,
                              .max_length = draw(1, 5, 30),
                              .inputs = draw(2, 1, 90),
                              .hidden = draw(3, band + 1, band + 32),
                              .directions = draw(4, 1, 2),
                              .seed = seed});
  }
}

TEST_P(FusedLstm, LongSequencesAreAsCloseToFloat64AsCudnn) {
  expect_as_close_as_cudnn(
      {.batch = 11, .lengths = LengthPattern::mixed, .max_length = 1344, .inputs = 8, .hidden = 130});
  expect_as_close_as_cudnn(
      {.batch = 2, .lengths = LengthPattern::full, .max_length = 1344, .inputs = 1, .hidden = 512, .directions = 1});
}

TEST_P(FusedLstm, BatchesTooLargeForOneLaunchAreRight) {
  expect_as_close_as_cudnn(
      {.batch = 601, .lengths = LengthPattern::random, .max_length = 6, .inputs = 8, .hidden = 500});
}

// Several blocks and several tiles a group, yet small enough for compute-sanitizer's racecheck. It leaves cuDNN out,
// because racecheck reports hazards within the library kernels that cuDNN calls.
TEST_P(FusedLstm, InterleavedTilesAreRight) {
  // With 16 multiprocessors there is one group of 512 units, so the directions take turns.
  for (const auto& [multiprocessors, hidden] : {std::pair{6, 70}, {16, 512}, {20, 620}}) {
    limits_.multiprocessors = multiprocessors;
    const Sizes sizes{.batch = 20, .lengths = LengthPattern::random, .max_length = 9, .inputs = 256, .hidden = hidden};
    if (!cases::why_unsupported(lstm_, spec(GetParam().variant, sizes)).empty()) continue;
    cases::Case fused(lstm_, spec(GetParam().variant, sizes), *device_, *stream_);
    for (const auto& each : fused.compare(*fused.run(), *fused.expected()))
      EXPECT_LE(each.error, each.tolerance) << each.tensor;
  }
}

// Forward then runs in one wave of six groups, and backward in waves of two.
TEST_P(FusedLstm, BackwardMayHaveFewerMultiprocessorsThanForward) {
  limits_.multiprocessors = 18;
  limits_.reserved_in_backward = 12;
  const Sizes sizes{.batch = 60, .lengths = LengthPattern::random, .max_length = 9, .inputs = 16, .hidden = 70};
  cases::Case fused(lstm_, spec(GetParam().variant, sizes), *device_, *stream_);
  for (const auto& each : fused.compare(*fused.run(), *fused.expected()))
    EXPECT_LE(each.error, each.tolerance) << each.tensor;
}

TEST_P(FusedLstm, TheWidestLayerItAcceptsIsRight) {
  Sizes sizes{.batch = 40, .lengths = LengthPattern::random, .max_length = 6, .inputs = 8, .hidden = 2048};
  while (!cases::why_unsupported(lstm_, spec(GetParam().variant, sizes)).empty()) sizes.hidden -= 32;
  EXPECT_GE(sizes.hidden, 512);
  expect_as_close_as_cudnn(sizes);
}

INSTANTIATE_TEST_SUITE_P(Gpu, FusedLstm,
                         ::testing::Values(Variant{"cluster", "cluster"}, Variant{"persistent", "persistent"},
                                           Variant{"persistent_on_a_consumer_card", "persistent", true}),
                         [](const auto& variant) { return variant.param.name; });

}  // namespace
}  // namespace lockstep::testing
