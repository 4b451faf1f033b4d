// The rules of the diagnosis, on profiles whose every millisecond is known.
#include "engine/diagnosis/findings.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <numeric>

#include "apps/cli/spelling.hpp"
#include "engine/diagnosis/break_even.hpp"
#include "engine/forecast/projection.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<std::string> flags_of(const std::vector<SettingChange>& changes) {
  return kFlagSpelling.arguments(changes);
}

// Four layers of 4 MB, each with 1 ms of forward and 2 of backward.
std::vector<LayerProfile> four_layers() {
  std::vector<LayerProfile> layers(4);
  for (int i = 0; i < 4; ++i) layers[i] = {"layer", 1'000'000, 1, 2, 2.0 * i};
  return layers;
}

// Two ranks with a GPU each, and a 13 ms step in which nothing is wrong until a test says so.
class Findings : public ::testing::Test {
 protected:
  Findings() {
    for (const char* gpu : {"first", "second"}) {
      RankProfile& rank = run_.ranks.emplace_back(
          RankProfile{.first_bucket_lead_ms = 6,
                      .layers = four_layers(),
                      .work = {32, 1000, 50},
                      .host = {.queue_ms = 1},
                      .machine = {.gpu_identity = gpu,
                                  .host_ghz = 3,
                                  .cores = 8,
                                  .machine_cores = 8,
                                  .machine_ranks = 2,
                                  .sharers = {0, 1},
                                  .shared_cores = 8},
                      .replay = {.own_ms = 12, .fair_ms = 12, .larger_ms = 24, .larger_by = 2, .optimizer_ms = 1}});
      rank.account[Part::forward] = 4;
      rank.account[Part::backward] = 8;
      rank.account[Part::optimizer] = 1;
    }
  }

  RankProfile& rank(int number) { return run_.ranks.at(number); }
  void set_link(double bucket_ms, double exposed_ms) {
    run_.buckets.assign(4, {4e6, bucket_ms});
    for (RankProfile& each : run_.ranks) each.account[Part::exchange] = exposed_ms;
  }

  void set_few_gradients(double transfer_ms, double exposed_ms) {
    set_link(0, exposed_ms);
    run_.buckets = {{4600, transfer_ms}};
    for (RankProfile& each : run_.ranks) each.layers = {{"layer", 1150, 4, 8}};
  }

  // The faster rank waits for the slower.
  Diagnosis judge() {
    const auto own_ms = [](const RankProfile& each) {
      return std::accumulate(each.account.parts.begin(), each.account.parts.end(), 0.0);
    };
    const double step_ms = std::max(own_ms(rank(0)), own_ms(rank(1)));
    RunProfile run = run_;
    for (RankProfile& each : run.ranks) {
      each.account[Part::peer_wait] = step_ms - own_ms(each);
      each.account.step_ms = step_ms;
      each.last_share = each.account[Part::peer_wait] == 0 ? 1 : 0;
      each.when_last.add(each.account, each.last_share);
    }
    return diagnose_run(run);
  }

  Finding only(const std::string& cause, std::optional<int> culprit, double cost_ms) {
    const std::vector<Finding> findings = judge().findings;
    EXPECT_EQ(findings.size(), 1);
    Finding finding = findings.empty() ? Finding() : findings.front();
    EXPECT_EQ(finding.cause, cause);
    EXPECT_EQ(finding.rank, culprit);
    EXPECT_NEAR(finding.ms_per_step, cost_ms, 0.05);
    return finding;
  }

  RunProfile run_{.device = DeviceKind::cuda,
                  .timed_steps = 1000,
                  .batch = 64,
                  .tokens = 2000,
                  .most_work = {32, 1000, 50},
                  .fair_tokens = 1000,
                  .buckets = std::vector<BucketProfile>(4, {4e6, 0.1}),
                  .small_exchange_ms = 0.01,
                  .startup_ms = {{"mpi", 500}},
                  .training_ms = 13'000};
};

TEST_F(Findings, AHealthyRunHasNoneAndACostUnderATenthIsANote) {
  EXPECT_THAT(judge().findings, IsEmpty());
  EXPECT_THAT(judge().notes, IsEmpty());
  rank(1).account[Part::allocator] = 1;
  EXPECT_THAT(judge().findings, IsEmpty());
  EXPECT_THAT(judge().notes, ElementsAre(HasSubstr("Rank 1's step waits for the driver's allocator")));
}

TEST_F(Findings, ALoneRankHasNoLinkToBlame) {
  run_.ranks.resize(1);
  run_.buckets.clear();
  rank(0).account[Part::exchange] = 7;
  rank(0).account.step_ms = 20;
  rank(0).last_share = 1;
  rank(0).when_last = rank(0).account;
  EXPECT_THAT(diagnose_run(run_).findings, IsEmpty());
}

TEST_F(Findings, AStalledLoaderIsBlamedAndNotTheLink) {
  rank(1).account[Part::input] = 7;
  rank(1).loader = {.prefetched = false, .fill_ms = 7};
  const Finding finding = only("input-bound", 1, 7);
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--prefetch"));
  EXPECT_EQ(finding.predicted_step_ms, 13);
}

TEST_F(Findings, PrefetchingCannotBeatTheLoadersOwnPace) {
  rank(0).account[Part::input] = 20;
  rank(0).loader = {.prefetched = false, .fill_ms = 20};
  EXPECT_EQ(only("input-bound", 0, 20).predicted_step_ms, 20);
}

TEST_F(Findings, ACopyThatBlocksTheHostWantsPinnedMemory) {
  for (RankProfile& each : run_.ranks) {
    each.account[Part::copy] = 5;
    each.loader = {.copy_call_ms = 18, .copied_bytes = 1e8, .padding_bytes = 8.7e7};
  }
  const Finding finding = only("copy-bound", std::nullopt, 5);
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--pad-to", "0", "--pinned-copies"));
  EXPECT_THAT(finding.advice, HasSubstr("87%"));
}

TEST_F(Findings, ALateRankIsAStragglerOnlyIfItsWorkIsEqual) {
  rank(1).account[Part::forward] = 6;
  rank(1).account[Part::backward] = 12;
  EXPECT_EQ(only("straggler", 1, 6).predicted_step_ms, 13);

  rank(1).work = run_.most_work = {32, 1500, 75};
  rank(1).replay = {.own_ms = 18, .fair_ms = 15, .larger_ms = 30, .larger_by = 2};
  run_.tokens = 2500;
  run_.fair_tokens = 1250;
  const Finding finding = only("length-imbalance", 1, 3);
  EXPECT_THAT(finding.evidence, HasSubstr("rank 0 has 1000 tokens (longest 50), rank 1 has 1500 tokens (longest 75)"));
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--balanced"));
}

TEST_F(Findings, ACoreThatIsALittleSlowerForSecondsIsANoteButTimeOffItCounts) {
  run_.device = DeviceKind::cpu;
  rank(1).account[Part::backward] += 4;
  EXPECT_THAT(judge().findings, IsEmpty());
  EXPECT_THAT(judge().notes, ElementsAre(HasSubstr("Rank 1's core took 4.00 ms longer")));
  rank(1).account[Part::forward] += 10;
  rank(1).host.off_core_ms = 10;
  only("straggler", 1, 10);
  run_.training_ms = 60'000;
  only("straggler", 1, 14);
}

TEST_F(Findings, DuplicatedWorkCostsWhatASmallerShareWouldSave) {
  run_.repeated_share = 0.5;
  for (RankProfile& each : run_.ranks) each.replay = {.own_ms = 12, .fair_ms = 7, .larger_ms = 12, .larger_by = 2};
  EXPECT_THAT(flags_of(only("duplicated-work", std::nullopt, 5).changes), ElementsAre("--shard"));
}

TEST_F(Findings, ComputeThatDoesNotFallWithTheShareIsASmallBatch) {
  for (RankProfile& each : run_.ranks) each.replay.larger_ms = 13;
  const Finding finding = only("small-batch", std::nullopt, 5.5);
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--batch", "128"));
  EXPECT_NEAR(finding.predicted_step_ms.value_or(0), 14, 0.01);
}

TEST_F(Findings, ALinkTooSlowToPaySaysAtWhichBatchItWould) {
  set_link(10, 34);
  const Finding finding = only("slow-link", std::nullopt, 34);
  // Two ranks win once 12 s + 40 - 6 s < 24 s, so from s = 2.2 times the batch.
  EXPECT_THAT(finding.evidence, ::testing::ContainsRegex("one rank alone would be faster.* a batch of about 150"));
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--grad-precision", "bf16"));
  EXPECT_NEAR(finding.predicted_step_ms.value_or(0), 13 + 14, 0.1);
}

TEST_F(Findings, TransferThatCouldHaveBeenHiddenIsPoorOverlap) {
  set_link(1.5, 6);
  for (RankProfile& each : run_.ranks) each.buckets_held_back = true;
  EXPECT_THAT(flags_of(only("poor-overlap", std::nullopt, 4.5).changes), Contains("--overlap"));

  run_.buckets = {{16e6, 6}};
  EXPECT_THAT(flags_of(only("poor-overlap", std::nullopt, 4.5).changes), ElementsAre("--bucket-mib", ::testing::_))
      << "one bucket has no sooner time to leave";
}

TEST_F(Findings, NoMoreCanBeHiddenThanBackwardIsLong) {
  set_link(1, 100);
  only("slow-link", std::nullopt, 94);
  run_.buckets.clear();
  run_.small_exchange_ms = 100;
  rank(1).machine.host = "another";
  only("slow-link", std::nullopt, 100);
}

TEST_F(Findings, AFewKilobytesOfGradientsAreNotTheLinksFault) {
  set_few_gradients(15, 20);
  run_.small_exchange_ms = 4;
  const Finding finding = only("small-batch", std::nullopt, 20);
  EXPECT_THAT(finding.evidence, HasSubstr("only 4.60 kB"));
  EXPECT_THAT(finding.changes, IsEmpty());
  EXPECT_THAT(flags_of(finding.launcher_changes), ElementsAre("-np", "1"));
  EXPECT_EQ(finding.predicted_step_ms, 2 * 12 + 1);

  run_.small_exchange_ms = 0.1;
  only("slow-link", std::nullopt, 20);
}

TEST_F(Findings, ARehearsedLinkIsBlamedForAFewKilobytesOnlyIfItIsUnusuallySlow) {
  set_few_gradients(20, 20);
  for (const auto& [link, cause] :
       {std::pair{"eth10", "small-batch"}, {"1MB/s", "slow-link"}, {"9GB/s,5ms", "slow-link"}}) {
    run_.rehearsal = {2, parse_link(link)};
    EXPECT_THAT(only(cause, std::nullopt, 20).launcher_changes, IsEmpty()) << link;
  }
}

TEST_F(Findings, RanksThatOutnumberTheCoresAreBlamedForTheExchange) {
  run_.device = DeviceKind::cpu;
  set_link(10, 34);
  run_.small_exchange_ms = 4;
  for (RankProfile& each : run_.ranks) {
    each.machine.cores = each.machine.machine_cores = each.machine.shared_cores = 1;
    each.host.on_core_ms = 13;
  }
  const Finding finding = only("shared-device", std::nullopt, 34);
  EXPECT_EQ(finding.title, "2 ranks share 1 core");
  EXPECT_THAT(flags_of(finding.launcher_changes), ElementsAre("-np", "1"));
  EXPECT_EQ(finding.predicted_step_ms, 26);
}

TEST_F(Findings, NoAdviceNamesABatchLargerThanTheData) {
  for (RankProfile& each : run_.ranks) each.replay.larger_ms = 13;
  run_.data_samples = 112;
  Finding finding = only("small-batch", std::nullopt, 5.5);
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--batch", "112"));
  EXPECT_NEAR(finding.predicted_step_ms.value_or(0), 13.75, 0.01);
  run_.data_samples = 70;
  finding = only("small-batch", std::nullopt, 5.5);
  EXPECT_THAT(finding.changes, IsEmpty());
  EXPECT_THAT(finding.advice, HasSubstr("70 samples are too few"));

  for (RankProfile& each : run_.ranks) each.replay.larger_ms = 24;
  set_link(10, 34);
  finding = only("slow-link", std::nullopt, 34);
  EXPECT_THAT(finding.evidence, HasSubstr("no batch of the data's 70 samples changes that"));
  EXPECT_THAT(finding.advice, ::testing::Not(HasSubstr("larger batch")));
}

TEST_F(Findings, PowerSgdIsAdvisedWithItsWarningAndWithTheBestUncompressedExchange) {
  set_link(10, 34);
  run_.exchange = {.powersgd_bytes = 16e6 / 40};
  const Finding finding = only("slow-link", std::nullopt, 34);
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--exchange", "powersgd"));
  EXPECT_THAT(finding.advice, HasSubstr("changes the result"));
  EXPECT_THAT(finding.advice, HasSubstr(fmt::format("{} bf16 gives about 27.0 ms", setting::kGradPrecision)));
  EXPECT_NEAR(finding.predicted_step_ms.value_or(0), 13 + 2 + 0.27, 0.01) << "the compression and the last bucket";

  run_.exchange.name = "custom";
  EXPECT_THAT(flags_of(only("slow-link", std::nullopt, 34).changes), ElementsAre("--grad-precision", "bf16"));
}

TEST_F(Findings, ALargeOptimizerOnAFastLinkIsWorthShardingIfItCanBe) {
  run_.exchange = {.powersgd_bytes = 16e6 / 40};
  for (RankProfile& each : run_.ranks) each.account[Part::optimizer] = 8;
  EXPECT_THAT(judge().findings, IsEmpty());
  EXPECT_THAT(judge().notes,
              ElementsAre(fmt::format("{} sharded would take the step to about 16.0 ms.", setting::kExchange)));
  run_.exchange.shardable = false;
  EXPECT_THAT(judge().notes, IsEmpty());
}

TEST_F(Findings, BackwardThatTheExchangeSlowsIsContention) {
  set_link(1, 1);
  run_.gradient_type = DType::bf16;
  run_.buckets.assign(4, {2e6, 1});
  run_.exchange.takes_multiprocessors = true;
  for (RankProfile& each : run_.ranks) each.contention_ms = 2;
  const Finding finding = only("exchange-contention", std::nullopt, 2);
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--comm", "host"));
  EXPECT_NEAR(finding.predicted_step_ms.value_or(0), 12, 0.01);
  rank(1).machine.host = "another";
  EXPECT_THAT(only("exchange-contention", std::nullopt, 2).changes, IsEmpty());
}

TEST_F(Findings, ManySmallBucketsOnAHighLatencyLinkAreFixedByFewer) {
  run_.buckets = {{16e6, 110, 100}};
  run_.small_exchange_ms = 1;
  for (RankProfile& each : run_.ranks) each.account[Part::exchange] = 104;
  const Finding finding = only("slow-link", std::nullopt, 104);
  EXPECT_THAT(flags_of(finding.changes), ElementsAre("--grad-precision", "bf16", "--bucket-mib", "auto"));
  // Four buckets take 1 ms of latency and 1.25 ms for their bytes each, and the first leaves 6 ms early.
  EXPECT_NEAR(finding.predicted_step_ms.value_or(0), 13 + 4 * 2.25 - 6, 0.5);
}

TEST_F(Findings, ADelayIsNotSplitWithARankThatMerelyHasMoreWork) {
  run_.device = DeviceKind::cpu;
  run_.tokens = 1000;
  rank(1).work = {};
  rank(1).account[Part::forward] = rank(1).account[Part::backward] = 0;
  rank(0).account[Part::forward] += 600;
  rank(0).host.off_core_ms = 600;
  only("straggler", 0, 600);
}

TEST_F(Findings, RanksOnOneGpuAreNotBlamedForTheLinkToo) {
  set_link(10, 34);
  rank(1).machine.gpu_identity = rank(0).machine.gpu_identity;
  EXPECT_THAT(flags_of(only("shared-device", std::nullopt, 34).launcher_changes), ElementsAre("-np", "1"));
}

TEST_F(Findings, ABindingThatCostsNothingIsANote) {
  for (RankProfile& each : run_.ranks) {
    each.machine.cores = each.machine.shared_cores = 1;
    each.machine.sharers = {0};
  }
  EXPECT_THAT(judge().findings, IsEmpty());
  EXPECT_THAT(judge().notes, ElementsAre(HasSubstr(fmt::format("{} none", setting::kBindTo))));
}

TEST_F(Findings, StartUpMustBeOverHalfTheRunAndOverFiveSeconds) {
  run_.startup_ms = {{"connect", 6000}};
  EXPECT_THAT(judge().findings, IsEmpty());
  run_.training_ms = 1300;
  EXPECT_THAT(only("startup-dominated", std::nullopt, 60).evidence, HasSubstr("connect 6.00 s"));
  run_.startup_ms = {{"connect", 4000}};
  EXPECT_THAT(judge().findings, IsEmpty());
}

TEST_F(Findings, StartUpIsJudgedAgainstTheWholeRunAndAdvisedOnByItsLargestPart) {
  run_.training_ms = 1300;
  run_.startup_ms = {{"mpi", 5000}, {"data", 1000}};
  run_.whole_run_ms = {{"program", 4900}, {"mpi", 100}, {"data", 1000}, {"steps", 1300}, {"closing", 700}};
  const Finding finding = only("startup-dominated", std::nullopt, 60);
  EXPECT_THAT(finding.evidence, HasSubstr("6.00 s (program 4.90 s, data 1.00 s) of the run's 8.00 s"));
  EXPECT_THAT(finding.advice, HasSubstr("on a local disk"));

  run_.whole_run_ms.emplace_back("checkpoints", 8000);
  EXPECT_THAT(judge().findings, IsEmpty());
  EXPECT_THAT(judge().notes, ElementsAre(HasSubstr("checkpoints took 8.00 s, which is 50% of the run")));
}

TEST_F(Findings, SeveralAreSortedByCostAndShareNoMillisecond) {
  for (RankProfile& each : run_.ranks) {
    each.account[Part::allocator] = 5;
    each.account[Part::launch] = 9;
    each.host.queue_ms = 22;
  }
  const std::vector<Finding> findings = judge().findings;
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings[0].cause, "launch-bound");
  EXPECT_EQ(findings[1].cause, "allocator-bound");
  EXPECT_DOUBLE_EQ(findings[0].ms_per_step + findings[1].ms_per_step, 14);
}

TEST(Projection, BackwardHidesAllButTheLastBucketUntilTheLinkFallsBehind) {
  const RehearsedShare share{32, {.step_ms = 13}, four_layers()};
  EXPECT_NEAR(project(share, {.link = parse_link("4GB/s")}).step_ms, 14, 1e-4);
  EXPECT_NEAR(project(share, {.link = parse_link("1GB/s")}).step_ms, 13 + 16 - 6, 1e-4);
  const Projection high_latency = project(share, {.link = parse_link("100GB/s,5ms")});
  EXPECT_GE(high_latency.best_bucket_mib, 16) << "one bucket pays the latency once";
  EXPECT_LT(high_latency.best_step_ms, high_latency.step_ms / 1.5);
}

// The four layers' 16 MB take 40 ms, of which backward hides 6.
TEST(Projection, EachExchangeHasItsOwnBytesAndItsOwnUpdate) {
  const RehearsedShare share{32, {.step_ms = 16}, four_layers(), /*update_ms=*/4};
  ExchangeModel model{.link = parse_link("0.4GB/s"),
                      .traits = {.powersgd_bytes = 16e6 / 40, .weight_type = DType::bf16},
                      .optimizer_ms = 4,
                      .compression_ms = 3};
  const auto steps_ms = [&] {
    std::map<std::string, double> steps;
    for (const ExchangeChoice& choice : project(share, model).exchanges.all)
      steps[choice.name()] = std::round(100 * choice.step_ms) / 100;
    return steps;
  };
  EXPECT_EQ(steps_ms(), (std::map<std::string, double>{{"allreduce, fp32", 16 + 34},
                                                       {"allreduce, bf16", 16 + 14},
                                                       {"sharded, fp32", 14 + 24},
                                                       {"sharded, bf16", 14 + 14},
                                                       {"powersgd", 19.25}}));
  EXPECT_EQ(project(share, model).exchanges.best.name(), "powersgd");
  EXPECT_EQ(project(share, model).exchanges.best_uncompressed.name(), "sharded, bf16");

  model.link = parse_link("4GB/s");
  EXPECT_EQ(steps_ms()["sharded, bf16"], 14.5);
  EXPECT_FALSE(project(share, model).exchanges.best.compresses());
  model.traits.clips = true;
  EXPECT_EQ(steps_ms()["sharded, bf16"], 14 + 0.25 + 1) << "all the weights come back after backward";
  model.contention = 0.5;
  EXPECT_EQ(steps_ms()["allreduce, fp32"], 16 + 1 + 1.5);
}

TEST(BreakEven, IsWhereTheLastLossEnds) {
  const std::vector sizes{1, 2, 4, 8};
  EXPECT_EQ(break_even(sizes, [](int size) { return size != 2; }), 4);
  EXPECT_EQ(break_even(sizes, [](int /*size*/) { return true; }), 1);
  EXPECT_EQ(break_even(sizes, [](int size) { return size < 8; }), std::nullopt);
}

TEST(Projection, TwoRanksBreakEvenWhereHalfTheComputeOutweighsTheExposedExchange) {
  const auto share = [](double samples, double ms) {
    return RehearsedShare{samples, {.step_ms = ms}, {{"layer", 1'000'000}}};
  };
  const ExchangeModel exchange{.link = parse_link("0.1GB/s")};  // 40 ms
  EXPECT_NEAR(break_even_batch({share(8, 8), share(16, 16)}, 16, 16, exchange).value_or(0), 82, 3);
  EXPECT_EQ(break_even_batch({share(8, 16), share(16, 16)}, 16, 16, exchange), std::nullopt);
}

}  // namespace
}  // namespace lockstep::testing
