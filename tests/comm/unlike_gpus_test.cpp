#include "comm/placement/unlike_gpus.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

DeviceInfo gpu(const char* name, int capability, int multiprocessors, std::size_t shared_kib) {
  return {.kind = DeviceKind::cuda,
          .name = name,
          .compute_capability = capability,
          .multiprocessors = multiprocessors,
          .shared_memory_per_block = shared_kib * 1024};
}

class UnlikeGpus : public ::testing::Test {
 protected:
  const DeviceInfo pascal_ = gpu("GTX 1070", 61, 15, 48);
  const DeviceInfo turing_ = gpu("RTX 2080 Ti", 75, 68, 64);
  const DeviceInfo ampere_ = gpu("RTX 3090", 86, 82, 99);
  const DeviceInfo hopper_ = gpu("H100", 90, 132, 227);
  const DeviceInfo blackwell_ = gpu("RTX 5090", 120, 170, 99);
};

TEST_F(UnlikeGpus, EveryPairAgreesOnOnePrecisionInEitherOrder) {
  const std::vector cards{pascal_, turing_, ampere_, hopper_, blackwell_};
  for (std::size_t one = 0; one < cards.size(); ++one) {
    for (std::size_t other = 0; other < cards.size(); ++other) {
      const std::size_t oldest = std::min(one, other);
      EXPECT_EQ(choose_precision(std::vector{cards[one], cards[other]}, std::nullopt), oldest == 0   ? Precision::fp32
                                                                                       : oldest == 1 ? Precision::fp16
                                                                                                     : Precision::bf16);
    }
  }
}

TEST_F(UnlikeGpus, AProgramThatMayNotKnowFp16GetsItOnlyByName) {
  EXPECT_EQ(choose_precision(std::vector{turing_}, std::nullopt, false), Precision::fp32);
  EXPECT_EQ(choose_precision(std::vector{ampere_}, std::nullopt, false), Precision::bf16);
  EXPECT_EQ(choose_precision(std::vector{turing_}, Precision::fp16, false), Precision::fp16);
}

TEST_F(UnlikeGpus, APrecisionThatOneLacksIsRefusedWithItsRankAndName) {
  const std::vector cards{ampere_, pascal_};
  for (const Precision wanted : {Precision::bf16, Precision::tf32, Precision::fp16})
    EXPECT_THAT(input_error_of([&] { choose_precision(cards, wanted); }), HasSubstr("rank 1 has GTX 1070 (sm_61)"));
  EXPECT_EQ(choose_precision(cards, Precision::fp32), Precision::fp32);
  EXPECT_THAT(input_error_of([&] { choose_precision(std::vector{turing_}, Precision::bf16); }), HasSubstr("use fp16"));
}

TEST_F(UnlikeGpus, EveryRankPlansKernelsForTheSameLimits) {
  std::vector cards{hopper_, blackwell_, ampere_};
  for (std::size_t own = 0; own < cards.size(); ++own, std::ranges::rotate(cards, cards.begin() + 1)) {
    const DeviceInfo limits = common_limits(cards);
    EXPECT_EQ(limits.compute_capability, 86);
    EXPECT_EQ(limits.multiprocessors, 82);
    EXPECT_EQ(limits.shared_memory_per_block, 99U * 1024);
  }
  EXPECT_EQ(common_limits(std::vector{hopper_, hopper_}).compute_capability, 90);
  EXPECT_EQ(common_limits(std::vector{hopper_, blackwell_}).compute_capability, 89);
}

TEST_F(UnlikeGpus, TheUserIsToldOnlyIfTheyDiffer) {
  EXPECT_EQ(unlike_gpus_note(std::vector{ampere_, ampere_}), "");
  EXPECT_THAT(unlike_gpus_note(std::vector{ampere_, ampere_, turing_}),
              HasSubstr("rank 0 has RTX 3090 (sm_86) and rank 2 has RTX 2080 Ti (sm_75)"));
}

}  // namespace
}  // namespace lockstep::testing
