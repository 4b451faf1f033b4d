// Collectives across ranks whose every microsecond is known.
#include <gmock/gmock.h>

#include "engine/diagnosis/comparison.hpp"
#include "engine/diagnosis/traced.hpp"
#include "tests/support/files.hpp"
#include "tests/traces/scripted_rank.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

// Rank 1 is late by `late_us` in each step, for which the others wait in their allreduce.
struct ScriptedJob {
  int ranks = 2;
  double transfer_us = 300;
  double loader_us = 0;
  double slower_us = 0;
  int late_batch = 8;
  bool on_gpu = true;
  int steps = 4;

  ScriptedRank rank(int number) const {
    ScriptedRank rank(number, ranks);
    rank.on_gpu = on_gpu;
    rank.clock_offset_us = 1.7e15 + 3.6e9 * number;
    const bool late = number == 1;
    rank.steps(steps, [&] {
      const double extra_us = slower_us > 0 ? slower_us + 200 * (rank.next_step * rank.next_step % 5 - 2) : 0;
      rank.load(late ? loader_us : 0);
      rank.scope("DistributedDataParallel.forward", [&] {
        rank.forward(2'000, late ? late_batch : 8);
        rank.forward(2'000 + (late ? extra_us : 0));
      });
      rank.backward(5'000, 1'000'000);
      const double us = transfer_us + (late ? 0 : loader_us + extra_us);
      on_gpu ? rank.allreduce(us) : rank.gloo_allreduce(us);
      rank.update(1'000);
      if (on_gpu) rank.item();
    });
    return rank;
  }

  std::vector<ScriptedRank> all() const {
    std::vector<ScriptedRank> each;
    each.reserve(ranks);
    for (int number = 0; number < ranks; ++number) each.push_back(rank(number));
    return each;
  }
};

TEST(TracedJob, AHealthyJobHasNoFinding) {
  for (const bool on_gpu : {true, false}) EXPECT_EQ(causes_in(explain_ranks(ScriptedJob{.on_gpu = on_gpu}.all())), "");
}

TEST(TracedJob, ACollectiveSplitsIntoWaitAndTransferThoughTheClocksAreHoursApart) {
  for (const bool on_gpu : {true, false}) {
    const RunRecord run = explain_ranks(ScriptedJob{.ranks = 3, .loader_us = 8'000, .on_gpu = on_gpu}.all());
    for (const int rank : {0, 1, 2}) {
      EXPECT_NEAR(run.profile.ranks[rank].account[Part::exchange], 0.3, 1e-3);
      EXPECT_NEAR(run.profile.ranks[rank].account[Part::peer_wait], rank == 1 ? 0 : 8, 1e-3);
    }
    ASSERT_EQ(causes_in(run), "input-bound:1");
    EXPECT_NEAR(*run.diagnosis.findings[0].predicted_step_ms, 10.3, 0.05);
  }
}

TEST(TracedJob, ALateRankIsAStragglerOnEqualWorkAndOtherwiseHasMore) {
  const RunRecord run = explain_ranks(ScriptedJob{.slower_us = 9'000}.all());
  ASSERT_EQ(causes_in(run), "straggler:1");
  EXPECT_NEAR(*run.diagnosis.findings[0].predicted_step_ms, 10.3, 0.05);
  EXPECT_EQ(causes_in(explain_ranks(ScriptedJob{.slower_us = 9'000, .late_batch = 16}.all())), "length-imbalance:1");
}

TEST(TracedJob, TransferThatNoRankWaitsOutIsTheLink) {
  const RunRecord run = explain_ranks(ScriptedJob{.transfer_us = 20'000}.all());
  ASSERT_EQ(causes_in(run), "slow-link");
  EXPECT_NEAR(run.cost_ms(cause::kSlowLink), 20, 1e-3);
  EXPECT_NEAR(run.link()->gb_per_s, 0.2, 1e-6);
  EXPECT_THAT(run.diagnosis.findings[0].advice, HasSubstr("fp16_compress_hook"));
  EXPECT_NEAR(*run.diagnosis.findings[0].predicted_step_ms, 20, 0.05);
}

template <class Body>
RunRecord two_alike(const Body& body) {
  std::vector<ScriptedRank> ranks{ScriptedRank(0, 2), ScriptedRank(1, 2)};
  for (ScriptedRank& rank : ranks) rank.steps(4, [&] { body(rank); });
  return explain_ranks(ranks);
}

TEST(TracedJob, OneLateBucketIsPoorOverlapAndEarlyOnesAreHidden) {
  const auto with_buckets = [](bool each_layer) {
    return two_alike([&](ScriptedRank& rank) {
      rank.scope("DistributedDataParallel.forward", [&] { rank.forward(2'000); });
      for (int layer = 0; layer < 8; ++layer) {
        rank.backward(1'000, 1 << 20);
        if (each_layer) rank.allreduce(500, 1 << 20, layer < 7);
      }
      if (!each_layer) rank.allreduce(4'000, 8 << 20);
      rank.update(1'000);
    });
  };
  const RunRecord late = with_buckets(false);
  const RunRecord early = with_buckets(true);
  ASSERT_EQ(causes_in(late), "poor-overlap");
  EXPECT_THAT(late.diagnosis.findings[0].advice, HasSubstr("bucket_cap_mb="));
  EXPECT_NEAR(*late.diagnosis.findings[0].predicted_step_ms, early.step_ms(), 0.05);
  EXPECT_EQ(causes_in(early), "");
  EXPECT_NEAR(*early.profile.trace->ranks[0].overlap_percent, 87.5, 1e-6);
}

TEST(TracedJob, AnAllreduceForEachMicroBatchIsAdvisedNoSync) {
  const RunRecord run = two_alike([](ScriptedRank& rank) {
    for (int pass = 0; pass < 4; ++pass) {
      rank.scope("DistributedDataParallel.forward", [&] { rank.forward(1'000); });
      rank.backward(1'000, 1'000'000);
      rank.allreduce(3'000);
    }
    rank.update(1'000);
  });
  ASSERT_EQ(causes_in(run), "slow-link");
  EXPECT_THAT(run.diagnosis.findings[0].advice, HasSubstr("no_sync()"));
  EXPECT_NEAR(*run.diagnosis.findings[0].predicted_step_ms, 12, 0.05);
}

TEST(TracedJob, EqualDigestsAreDuplicatedWork) {
  std::vector<ScriptedRank> ranks = ScriptedJob{}.all();
  for (ScriptedRank& rank : ranks) rank.document["lockstep"] = {{"batch_digest", "ab"}};
  const RunRecord run = explain_ranks(ranks);
  ASSERT_EQ(causes_in(run), "duplicated-work");
  EXPECT_NEAR(run.cost_ms(cause::kDuplicatedWork), 4.5, 1e-3);
  ranks[1].document["lockstep"] = {{"batch_digest", "cd"}};
  EXPECT_EQ(causes_in(explain_ranks(ranks)), "");
}

TEST(TracedJob, WithSomeRanksMissingNeitherTheLinkNorARankIsBlamed) {
  const ScriptedJob job{.ranks = 8, .transfer_us = 5'000, .slower_us = 9'000};
  for (const auto& ranks : {std::vector{job.rank(5)}, std::vector{job.rank(1), job.rank(5)}}) {
    const RunRecord run = explain_ranks(ranks);
    EXPECT_EQ(causes_in(run), "");
    EXPECT_EQ(run.profile.rank_numbers.back(), 5);
    EXPECT_THAT(run.diagnosis.verdict, HasSubstr("cannot tell a slow link from a late rank"));
    EXPECT_THAT(notes_in(run), HasSubstr("of 8 ranks"));
  }
}

TEST(TracedJob, WithoutMessageSizesTheLinkIsBlamedButHasNoRate) {
  const RunRecord run = two_alike([](ScriptedRank& rank) {
    rank.passes(10'000);
    rank.allreduce(10'000, 0);
    rank.update(100);
  });
  EXPECT_EQ(causes_in(run), "slow-link");
  EXPECT_FALSE(run.link());
  EXPECT_THAT(notes_in(run), HasSubstr("no message sizes"));
}

TEST(TracedJob, RanksThatBeganAtDifferentStepsAreMatchedWhateverTheirNumbers) {
  for (const int renumbered_by : {0, -2, 100}) {
    std::vector<ScriptedRank> ranks = ScriptedJob{.slower_us = 9'000, .steps = 6}.all();
    auto& events = ranks[1].document["traceEvents"];
    events.erase(events.begin(), events.begin() + std::ssize(events) / 3);
    for (auto& event : events) {
      const std::string name = event["name"];
      if (name.starts_with("ProfilerStep#"))
        event["name"] = "ProfilerStep#" + std::to_string(std::stoi(name.substr(13)) + renumbered_by);
    }
    const RunRecord run = explain_ranks(ranks);
    EXPECT_EQ(run.result.steps, 4);
    EXPECT_NEAR(run.profile.ranks[0].account[Part::exchange], 0.3, 1e-3);
    EXPECT_EQ(causes_in(run), "straggler:1");
  }
}

TEST(TracedJob, ALateStartIsAFindingOnlyIfThereIsNoOtherStep) {
  const auto with_steps = [](int steps) {
    std::vector<ScriptedRank> ranks{ScriptedRank(0, 2), ScriptedRank(1, 2)};
    ranks[1].python(20'000);
    for (ScriptedRank& rank : ranks) {
      rank.steps(steps, [&] {
        rank.passes(10'000);
        rank.allreduce(&rank == ranks.data() && rank.next_step == 1 ? 20'100 : 100);
        rank.update(100);
        rank.item();
      });
    }
    return explain_ranks(ranks);
  };
  EXPECT_EQ(causes_in(with_steps(1)), "straggler:1");
  EXPECT_EQ(causes_in(with_steps(3)), "");
  EXPECT_NEAR(profiler_overhead_ms(with_steps(3).profile), 20.0 / 3 / 2, 0.05);
}

TEST(TracedJob, TracesOfDifferentJobsAreRefused) {
  const auto refusal = [](const std::vector<ScriptedRank>& ranks) {
    return input_error_of([&] { explain_ranks(ranks); });
  };
  const ScriptedRank first = ScriptedJob{}.rank(0);
  EXPECT_THAT(refusal({first, first}), HasSubstr("different jobs: both are of rank 0"));
  EXPECT_THAT(refusal({first, ScriptedJob{.ranks = 4}.rank(1)}), HasSubstr("they have 2 and 4 ranks"));
  EXPECT_THAT(refusal({first, ScriptedJob{.on_gpu = false}.rank(1)}), HasSubstr("only one of them used a GPU"));
  ScriptedRank other(1, 2);
  other.steps(4, [&] {
    other.passes(10'000);
    other.allreduce(300, 777);
  });
  EXPECT_THAT(refusal({first, other}), HasSubstr("their allreduces have different sizes"));
  other.document.erase("distributedInfo");
  EXPECT_THAT(refusal({first, other}), HasSubstr("a single process"));
  EXPECT_THAT(refusal({other, other}), HasSubstr("a single process"));
}

TEST(TracedJob, EarlierCyclesAndOtherJsonInTheFolderAreLeftOut) {
  ScriptedRank early;
  ScriptedRank late;
  late.next_step = 10;
  early.steps(2, [&] { early.passes(5'000); });
  late.steps(2, [&] { late.passes(10'000); });
  const RunRecord run = explain_traces({late.text(), early.text(), R"({"lr": 0.1})"});
  EXPECT_NEAR(run.step_ms(), 10, 0.01);
  EXPECT_THAT(notes_in(run), HasSubstr("1 file from earlier cycles"));
  EXPECT_THAT(notes_in(run), HasSubstr("1 JSON file in the folder"));
}

TEST(TracedJob, AComparisonAllowsForTheBatchAndNamesTheLoss) {
  ScriptedRank alone;
  alone.steps(4, [&] { alone.passes(10'000); });
  const Comparison comparison =
      compare_runs(explain_ranks({alone}), explain_ranks(ScriptedJob{.transfer_us = 10'000}.all()));
  EXPECT_NEAR(comparison.speedup, 1, 0.01);
  EXPECT_EQ(comparison.losses.front().cause, "exchange");
  EXPECT_NEAR(comparison.losses.front().ms, 10, 1e-3);
}

}  // namespace
}  // namespace lockstep::testing
