// The fused kernels' index arithmetic and the choice of kernel, which need no GPU.
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "kernels/lstm/fused/geometry.hpp"
#include "kernels/lstm/variants.hpp"
#include "kernels/runtime/build_config.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using namespace fused;
using ::testing::HasSubstr;

TEST(FusedGeometry, FragmentsHoldEachWeightOfABlockOnce) {
  constexpr int kBlock = 2;
  constexpr int kChunks = 2;
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    std::set<std::tuple<int, int, int>> seen;
    for (int i = 0; i < kChunks * kChunkUnits * kChunkUnits; ++i) {
      const WeightPlace at = weight_in_fragment(pass, kBlock, i >> 14, i >> 11 & 7, i >> 8 & 7, i >> 4 & 15, i & 15);
      ASSERT_EQ(at.unit / kBlockUnits, kBlock);
      ASSERT_LT(at.gate, kGates);
      ASSERT_LT(at.source, kChunks * kChunkUnits);
      ASSERT_TRUE(seen.emplace(at.unit, at.gate, at.source).second);
    }
  }
}

TEST(FusedGeometry, InterleavedColumnsCoverPyTorchsRowsOnce) {
  const Geometry geometry{.hidden = 37, .directions = 2};
  std::multiset<int> rows;
  for (int col = 0; col < geometry.gate_cols(); ++col) rows.insert(geometry.pytorch_row(col));
  for (int row = 0; row < 2 * kGates * 37; ++row) EXPECT_EQ(rows.count(row), 1U);
  EXPECT_EQ(rows.count(-1), 2U * kGates * (64 - 37));
}

TEST(FusedGeometry, AGroupIsNeverASingleBlock) {
  for (const int hidden : {1, 32, 33, 64}) EXPECT_EQ((Geometry{hidden, 2}.blocks()), 2);
  EXPECT_EQ((Geometry{65, 2}.blocks()), 3);
}

TEST(FusedGeometry, WavesDealEveryTileOnceAndFitTheGpu) {
  for (const int sequences : {1, 8, 9, 64, 101, 1025, 5000}) {
    for (const int resident : {1, 2, 3, 7, 132}) {
      std::multiset<std::pair<int, int>> dealt;
      const std::vector<Wave> waves = plan_waves(sequences, 2, resident);
      for (const Wave& wave : waves) {
        ASSERT_LE(wave.groups * wave.directions, resident);
        ASSERT_LE(wave.tiles_per_group(), std::min(kMaxTiles, waves.front().tiles_per_group()));
        ASSERT_LE(wave.first_group + wave.groups, waves.back().first_group + waves.back().groups);
        for (int place = 0; place < wave.directions * wave.groups * kMaxTiles; ++place) {
          const int rank = place % kMaxTiles;
          const int group = place / kMaxTiles % wave.groups;
          const int tile = wave.tile(group, rank);
          ASSERT_TRUE(rank > 0 ? tile < 0 || tile > wave.tile(group, rank - 1) : tile >= 0);
          if (tile >= 0) dealt.emplace(wave.first_direction + place / kMaxTiles / wave.groups, tile);
        }
      }
      const int tiles = ceil_div(sequences, kTileSequences);
      ASSERT_EQ(std::ssize(dealt), 2 * tiles);
      for (int tile = 0; tile < tiles; ++tile) ASSERT_EQ(dealt.count({0, tile}) * dealt.count({1, tile}), 1U);
    }
  }
}

TEST(FusedWaves, DirectionsTakeTurnsOnlyWhereThatNeedsFewerRounds) {
  const auto directions_at_once = [](int sequences, int groups) {
    return plan_waves(sequences, 2, groups).front().directions;
  };
  EXPECT_EQ(directions_at_once(64, 3), 1);  // twice three rounds, not eight
  EXPECT_EQ(directions_at_once(16, 3), 2);
  EXPECT_EQ(directions_at_once(64, 4), 2);
  EXPECT_EQ(directions_at_once(112, 7), 2);
  EXPECT_EQ(directions_at_once(512, 7), 1);
}

TEST(LstmVariants, TheCpuHasOnlyStepwise) {
  const LstmShape shape{8, 8};
  EXPECT_EQ(choose_lstm_variant(std::nullopt, shape, {}).variant, LstmVariant::stepwise);
  EXPECT_THAT(input_error_of([&] { choose_lstm_variant(LstmVariant::cudnn, shape, {}); }),
              HasSubstr("cudnn needs a GPU"));
}

TEST(LstmVariants, FallBackByDeviceShapeAndPrecision) {
  if (!kCudaBuilt) GTEST_SKIP() << "this build has no CUDA";
  const DeviceInfo ampere{.kind = DeviceKind::cuda,
                          .compute_capability = 86,
                          .multiprocessors = 46,
                          .shared_memory_per_block = std::size_t{99} * 1024};
  DeviceInfo turing = ampere;
  turing.compute_capability = 75;

  const LstmChoice usual = choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::bf16}, ampere);
  EXPECT_EQ(usual.variant, LstmVariant::persistent);
  EXPECT_EQ(usual.why_not_faster, "cluster needs a Hopper GPU (sm_90)");
  const LstmChoice fp32 = choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::fp32}, ampere);
  EXPECT_EQ(fp32.variant, LstmVariant::cudnn);
  EXPECT_THAT(fp32.why_not_faster, HasSubstr("persistent needs ⟨precision⟩ bf16"));
  EXPECT_EQ(choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::fp32}, turing).variant, LstmVariant::cudnn);
  EXPECT_EQ(choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::fp32, 65536}, turing).variant,
            LstmVariant::stepwise);

  const LstmShape wide{512, 1024, 2, Precision::bf16};
  EXPECT_LE(choose_lstm_variant(std::nullopt, wide, ampere).variant, LstmVariant::cudnn);
  EXPECT_THAT(input_error_of([&] { choose_lstm_variant(LstmVariant::persistent, wide, ampere); }),
              HasSubstr("at most 640"));
}

}  // namespace
}  // namespace lockstep::testing
