// The fused kernels' index arithmetic and the choice of kernel, which need no GPU.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "kernels/lstm/fused/resident/plan.hpp"
#include "kernels/lstm/fused/tiled/plan.hpp"
#include "kernels/lstm/variants.hpp"
#include "kernels/runtime/build_config.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using fused::Geometry;
using fused::kBlockUnits;
using fused::kSums;
using fused::Pass;
using fused::WeightPlace;
using fused::resident::kMaxTiles;
using fused::resident::kTileSequences;
using fused::resident::plan_waves;
using fused::resident::Wave;
using ::testing::HasSubstr;

// A word holds two weights, so over all blocks each pair must come once in each plane.
template <class Place>
void expect_each_weight_once(int blocks, std::size_t (*weight_bytes)(Geometry), const Place& place) {
  const int hidden = blocks * kBlockUnits;
  for (const Precision precision : {Precision::bf16, Precision::tf32, Precision::fp32}) {
    const Geometry geometry{.hidden = hidden, .directions = 1, .precision = precision};
    const int words = static_cast<int>(weight_bytes(geometry) / sizeof(unsigned)) / blocks;
    ASSERT_EQ(2 * words * blocks, kSums * hidden * hidden * geometry.planes());
    for (const Pass pass : {Pass::forward, Pass::backward}) {
      std::vector<bool> seen(std::size_t{2} * kSums * hidden * hidden);
      for (int i = 0; i < words * blocks; ++i) {
        const WeightPlace at = place(pass, precision, blocks, i / words, i % words / 4, i % 4);
        ASSERT_TRUE(at.unit < hidden && at.sum < kSums && at.source < hidden && at.plane < geometry.planes());
        ASSERT_EQ((pass == Pass::forward ? at.source : at.unit) % 2, 0);
        const int number = ((at.plane * kSums + at.sum) * hidden + at.unit) * hidden + at.source;
        ASSERT_FALSE(seen.at(number));
        seen[number] = true;
      }
    }
  }
}

TEST(FusedGeometry, TheResidentOrderHoldsEachWeightOnce) {
  namespace resident = fused::resident;
  const auto bytes = [](Geometry geometry) {
    return std::size_t{resident::kChunkBytes} * resident::blocks_of(geometry) * resident::chunks_of(geometry);
  };
  expect_each_weight_once(8, bytes, [](Pass pass, Precision precision, int /*blocks*/, int block, int piece, int word) {
    return resident::WeightOrder::place(pass, precision, block, piece / resident::kProductThreads,
                                        piece % resident::kProductThreads, word);
  });
}

TEST(FusedGeometry, TheTiledOrderHoldsEachWeightOnce) {
  expect_each_weight_once(8, fused::tiled::weight_bytes, fused::tiled::WeightOrder::place);
}

TEST(FusedGeometry, SumsCoverPyTorchsRowsOnceAndKeepTheirOrder) {
  for (const CellKind cell : {CellKind::lstm, CellKind::gru}) {
    const Geometry geometry{.hidden = 37, .directions = 2, .cell = cell};
    std::set<int> recurrent_rows;
    std::set<int> cols;
    for (int i = 0; i < 2 * kSums; ++i) {
      const int direction = i / kSums;
      const int sum = i % kSums;
      cols.insert(geometry.first_col(direction, sum));
      recurrent_rows.insert(geometry.weight_row(direction, geometry.recurrent_gate(sum), 0));
      const int input_row = geometry.weight_row(direction, geometry.input_gate(sum), 0);
      EXPECT_EQ(std::min(geometry.first_col(direction, sum), geometry.gate_cols()),
                input_row < 0 ? geometry.gate_cols() : input_row / 37 * 40);
    }
    EXPECT_THAT(cols, ::testing::ElementsAre(0, 40, 80, 120, 160, 200, 240, 280));
    recurrent_rows.erase(-1);
    EXPECT_EQ(std::ssize(recurrent_rows), 2 * gates_of(cell));
    EXPECT_EQ(*recurrent_rows.rbegin(), (2 * gates_of(cell) - 1) * 37);
  }
}

TEST(FusedGeometry, AGroupIsNeverASingleBlock) {
  for (const int hidden : {1, 32, 33, 64}) EXPECT_EQ(fused::resident::blocks_of({hidden, 2}), 2);
  EXPECT_EQ(fused::resident::blocks_of({65, 2}), 3);
}

TEST(FusedGeometry, ATiledLaunchDealsEveryTileOnceAndFitsTheGpu) {
  namespace tiled = fused::tiled;
  constexpr int kSharedBytes = 227 * 1024;
  for (const int hidden : {1, 200, 512, 700, 2048, 4224}) {
    for (const int sequences : {1, 64, 65, 700, 5000}) {
      const Geometry geometry{.hidden = hidden, .directions = 2, .precision = Precision::fp32};
      const tiled::Plan plan = tiled::plan_launch(geometry, sequences, 132, kSharedBytes);
      ASSERT_LE(tiled::blocks_of(geometry) * plan.groups * plan.directions, 132);
      ASSERT_LE(plan.panel_bytes() + tiled::kOtherSharedBytes, kSharedBytes);
      ASSERT_EQ(plan.weight_stages > 0, plan.resident < plan.panels);

      tiled::Residency residency(plan);
      int resident = 0;
      for (int panel = 0; panel < plan.panels; ++panel) resident += residency.next() ? 1 : 0;
      ASSERT_EQ(resident, plan.resident);

      std::multiset<int> dealt;
      for (int seat = 0; seat < plan.groups * plan.workers; ++seat) {
        const auto tile_in = [&](int round) { return plan.tile(seat / plan.workers, seat % plan.workers, round); };
        for (int round = 0; tile_in(round) < plan.tiles; ++round) dealt.insert(tile_in(round));
      }
      ASSERT_EQ(std::ssize(dealt), plan.tiles);
      for (int tile = 0; tile < plan.tiles; ++tile) ASSERT_EQ(dealt.count(tile), 1U);
    }
  }
}

// The most turns whose forward products may be waiting for a team of cell warps. The product warps know of a team's
// progress only by the messages that they have waited for, and a tile's last turn sends none.
int most_turns_in_handover(const std::array<int, kMaxTiles>& lengths, int teams) {
  std::vector<int> first_unread(teams);
  std::iota(first_unread.begin(), first_unread.end(), 0);
  std::array<int, kMaxTiles> last_turn{};
  int most = 0;
  for (int step = 0, turn = 0; step < lengths.front(); ++step) {
    for (int tile = 0; tile < kMaxTiles && step < lengths.at(tile); ++tile, ++turn) {
      const int awaited = std::exchange(last_turn.at(tile), turn);
      if (step > 0) first_unread[awaited % teams] = awaited + teams;
      most = std::max(most, turn - std::ranges::min(first_unread) + 1);
    }
  }
  return most;
}

// Whether in backward a team of cell warps may wait on a barrier before its last phase is over. A message shows that
// all turns up to its own are past their waits.
bool waits_too_early(const std::array<int, kMaxTiles>& lengths, int teams, int barriers) {
  std::vector<int> known_past(teams, -1);
  std::array<std::vector<int>, kMaxTiles> turns_of;
  for (int step = lengths.front() - 1, turn = 0; step >= 0; --step) {
    for (int tile = 0; tile < kMaxTiles && step < lengths.at(tile); ++tile, ++turn) {
      std::vector<int>& earlier = turns_of.at(tile);
      int& known = known_past[turn % teams];
      const int last_waiter = std::ssize(earlier) > barriers ? earlier[earlier.size() - barriers] : -1;
      if (last_waiter > known && last_waiter % teams != turn % teams) return true;
      if (!earlier.empty()) known = std::max(known, earlier.back());
      earlier.push_back(turn);
    }
  }
  return false;
}

TEST(FusedGeometry, TeamsOfCellWarpsHaveBuffersAndBarriersEnoughForAnyLengths) {
  constexpr int kLongest = 12;
  EXPECT_EQ(most_turns_in_handover({3, 3, 3, 1}, 2), kMaxTiles + 1);
  EXPECT_TRUE(waits_too_early({4, 4, 2, 1}, 2, 2));
  for (int teams = 2; teams <= fused::resident::kMostCellTeams; ++teams) {
    for (int digits = 0; digits < kLongest * kLongest * kLongest; ++digits) {
      std::array lengths{kLongest, digits % kLongest, digits / kLongest % kLongest, digits / kLongest / kLongest};
      std::ranges::sort(lengths, std::greater{});
      EXPECT_LE(most_turns_in_handover(lengths, teams), fused::resident::kHandoverBuffers) << digits;
      EXPECT_FALSE(waits_too_early(lengths, teams, fused::resident::kTileBarriers)) << digits;
    }
  }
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

TEST(FusedCosts, AStepTakesARoundTripOrATurnForEachRunningTile) {
  const fused::StepCosts costs{.round_trip = 5, .turn = 2};
  EXPECT_DOUBLE_EQ(costs.of_group({1}), 5);
  EXPECT_DOUBLE_EQ(costs.of_group({1, 1, 1, 1}), 8);
  EXPECT_DOUBLE_EQ(costs.of_group({0.25, 1, 0.5, 0.5}), 0.25 * 8 + 0.25 * 6 + 0.5 * 5);
}

// Measured on an H200 with 256 units: 6.8 and 3.8 us a step in clusters, and 8.3 and 7.9 us tiled.
TEST(FusedCosts, UnevenLengthsShortenSeveralLaunchesButNotARoundTrip) {
  const Geometry geometry{.hidden = 256, .directions = 2};
  constexpr int kSequences = 400;
  const auto in_clusters = [&](double mean_over_longest) {
    double total = 0;
    for (const Wave& wave : plan_waves(kSequences, 2, 15)) {
      total += 2 * wave_cost(wave, fused::resident::step_costs(geometry, true), {kSequences, mean_over_longest});
    }
    return total;
  };
  const auto tiled = [&](double mean_over_longest) {
    const auto plan = fused::tiled::plan_launch(geometry, kSequences, 132, std::size_t{227} * 1024);
    return 2 * pass_cost(geometry, plan, {kSequences, mean_over_longest});
  };
  EXPECT_NEAR(in_clusters(1), 6.8, 0.7);
  EXPECT_NEAR(in_clusters(0.55), 3.8, 0.7);
  EXPECT_NEAR(tiled(1), 8.3, 0.7);
  EXPECT_NEAR(tiled(0.55), 7.9, 0.7);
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
  const DeviceInfo turing{.kind = DeviceKind::cuda,
                          .compute_capability = 75,
                          .multiprocessors = 40,
                          .shared_memory_per_block = std::size_t{64} * 1024};

  const LstmChoice usual = choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::bf16}, ampere);
  EXPECT_EQ(usual.variant, LstmVariant::persistent);
  EXPECT_EQ(usual.why_not_faster, "cluster needs a Hopper GPU (sm_90)");
  const LstmChoice fp32 = choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::fp32}, ampere);
  EXPECT_EQ(fp32.variant, LstmVariant::cudnn);
  EXPECT_THAT(fp32.why_not_faster, HasSubstr("persistent holds at most 256 hidden units in fp32"));
  EXPECT_EQ(choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::fp16}, turing).variant, LstmVariant::persistent);
  EXPECT_EQ(choose_lstm_variant(std::nullopt, {512, 256, 2, Precision::fp32}, turing).variant, LstmVariant::persistent);
  EXPECT_EQ(choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::fp32}, turing).variant, LstmVariant::cudnn);
  EXPECT_EQ(choose_lstm_variant(std::nullopt, {512, 512, 2, Precision::fp32, 65536}, turing).variant,
            LstmVariant::stepwise);

  const auto for_batch = [&](int sequences) {
    const LstmShape shape{.inputs = 512, .hidden = 640, .precision = Precision::bf16, .sequences = sequences};
    return choose_lstm_variant(std::nullopt, shape, ampere).variant;
  };
  EXPECT_EQ(for_batch(16), LstmVariant::persistent);
  EXPECT_EQ(for_batch(4096), LstmVariant::stepwise);

  const LstmShape wide{512, 1024, 2, Precision::bf16};
  EXPECT_LE(choose_lstm_variant(std::nullopt, wide, ampere).variant, LstmVariant::cudnn);
  EXPECT_THAT(input_error_of([&] { choose_lstm_variant(LstmVariant::persistent, wide, ampere); }),
              HasSubstr("at most 640"));
}

}  // namespace
}  // namespace lockstep::testing
