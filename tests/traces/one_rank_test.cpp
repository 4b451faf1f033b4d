// The account and the findings of single ranks whose every microsecond is known.
#include <gmock/gmock.h>

#include "engine/diagnosis/traced.hpp"
#include "engine/forecast/forecast.hpp"
#include "tests/support/files.hpp"
#include "tests/traces/scripted_rank.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

template <class Body>
ScriptedRank one_rank(const Body& body) {
  ScriptedRank rank;
  rank.steps(4, [&] { body(rank); });
  return rank;
}

TEST(TracedRank, TheStepEndsOnTheGpuAndItsKernelsCountForThePhaseThatLaunchedThem) {
  const RunRecord run = explain_ranks({one_rank([](ScriptedRank& rank) { rank.passes(10'000); })});
  const Account account = run.mean_account();
  EXPECT_NEAR(account.step_ms, 10, 0.01);
  EXPECT_NEAR(account[Part::forward], 4, 1e-6);
  EXPECT_NEAR(account[Part::backward], 5, 1e-6);
  EXPECT_NEAR(account[Part::optimizer], 1, 1e-6);
  EXPECT_EQ(causes_in(run), "");
}

TEST(TracedRank, KernelsOnSeveralStreamsCountOnceAndAnnotationsOnTheGpuNotAtAll) {
  ScriptedRank rank = one_rank([](ScriptedRank& each) {
    each.load(10'000);
    each.passes(10'000);
    each.item();
  });
  for (auto event : nlohmann::ordered_json(rank.document["traceEvents"])) {
    if (event["cat"] == "user_annotation") event["cat"] = "gpu_user_annotation";
    event["tid"] = 8;
    if (event["cat"] == "kernel" || event["cat"] == "gpu_user_annotation")
      rank.document["traceEvents"].push_back(event);
  }
  const RunRecord run = explain_ranks({rank});
  EXPECT_EQ(run.result.steps, 4);
  EXPECT_NEAR(run.mean_account().compute_ms(), 10, 1e-6);
  EXPECT_NEAR(*run.profile.trace->ranks[0].idle_percent, 100 * 30.03 / 70.03, 1e-6);
  EXPECT_FALSE(run.profile.trace->ranks[0].overlap_percent);
}

TEST(TracedRank, ALoaderCostsOnlyTheTimeThatTheGpuWaitsForIt) {
  const RunRecord slow = explain_ranks({one_rank([](ScriptedRank& rank) {
    rank.load(30'000);
    rank.passes(10'000);
  })});
  ASSERT_EQ(causes_in(slow), "input-bound");
  EXPECT_NEAR(slow.diagnosis.findings[0].ms_per_step, (30 + 3 * 20) / 4.0, 0.1);
  EXPECT_NEAR(*slow.diagnosis.findings[0].predicted_step_ms, 10, 0.05);
  EXPECT_THAT(slow.diagnosis.findings[0].advice, HasSubstr("num_workers=4"));

  EXPECT_EQ(causes_in(explain_ranks({one_rank([](ScriptedRank& rank) {
              rank.load(3'000);
              rank.passes(10'000);
            })})),
            "");
}

TEST(TracedRank, DataMadeOnTheHostIsInputAndItsCopyIsCopy) {
  const RunRecord run = explain_ranks({one_rank([](ScriptedRank& rank) {
    rank.host_operator("aten::randn", 20'000);
    rank.upload(5'000);
    rank.passes(10'000);
    rank.item();
  })});
  ASSERT_EQ(causes_in(run), "input-bound copy-bound");
  EXPECT_NEAR(run.cost_ms(cause::kInputBound), 20, 0.01);
  EXPECT_NEAR(run.cost_ms(cause::kCopyBound), 5, 0.01);
  EXPECT_THAT(run.diagnosis.findings[0].evidence, HasSubstr("aten::randn"));
  EXPECT_THAT(run.diagnosis.findings[1].advice, HasSubstr("pin_memory=True"));
}

TEST(TracedRank, AWaitForTheGpuCostsOnlyTheIdleTimeThatItCauses) {
  const auto with_logging = [](double us) {
    ScriptedRank rank = one_rank([&](ScriptedRank& each) {
      each.passes(10'000);
      each.item();
      each.python(us);
    });
    rank.document["lockstep"] = {{"lines", {{"read", "train.py:7"}}}};
    return explain_ranks({rank});
  };
  EXPECT_EQ(causes_in(with_logging(100)), "");
  const RunRecord run = with_logging(5'000);
  ASSERT_EQ(causes_in(run), "sync-bound");
  EXPECT_NEAR(run.cost_ms(cause::kSyncBound), 5, 0.1);
  EXPECT_NEAR(*run.diagnosis.findings[0].predicted_step_ms, 10, 0.01);
  EXPECT_THAT(run.diagnosis.findings[0].evidence, HasSubstr(".item() (aten::item) at train.py:7"));
}

TEST(TracedRank, TinyKernelsAreLaunchBoundWithOrWithoutAWait) {
  ScriptedRank rank;
  rank.host_us = 100;
  rank.steps(4, [&] {
    rank.passes(50);
    rank.item();
  });
  const RunRecord run = explain_ranks({rank});
  ASSERT_EQ(causes_in(run), "launch-bound");
  EXPECT_NEAR(*run.diagnosis.findings[0].predicted_step_ms, 0.05, 0.005);
  EXPECT_THAT(run.diagnosis.findings[0].advice, HasSubstr("CUDA graph"));
}

TEST(TracedRank, TheProfilersOverheadIsStatedAndIsInNoFinding) {
  ScriptedRank rank;
  rank.host_us = 2'000;
  rank.steps(20, [&] { rank.passes(6'000); });
  EXPECT_EQ(causes_in(explain_ranks({rank})), "launch-bound");
  rank.document["lockstep"] = {{"step_ms", 6.2}};
  const RunRecord run = explain_ranks({rank});
  EXPECT_EQ(causes_in(run), "");
  EXPECT_NEAR(run.step_ms(), 10.03, 0.01);
  EXPECT_NEAR(profiler_overhead_ms(run.profile), 3.83, 0.01);
  EXPECT_THAT(notes_in(run), HasSubstr("Steps without the profiler took 6.20 ms"));
  EXPECT_THAT(notes_in(run), ::testing::Not(HasSubstr("pace varies")));

  rank.document["lockstep"] = {{"step_ms", 4.0}};
  EXPECT_THAT(notes_in(explain_ranks({rank})), HasSubstr("2.00 ms slower than those before them"));
}

TEST(TracedRank, TheDriversAllocatorIsChargedOnlyWhileTheGpuIsIdle) {
  const RunRecord run = explain_ranks({one_rank([](ScriptedRank& rank) {
    rank.call("cudaMalloc", 2'000);
    rank.passes(10'000);
    rank.call("cudaFree", 9'960 + 1'000);
  })});
  ASSERT_EQ(causes_in(run), "allocator-bound");
  EXPECT_NEAR(run.mean_account()[Part::allocator], 3, 1e-6);
  // The first launch after them comes 10 us late, of which the profiler is taken to cause 3.
  EXPECT_NEAR(run.cost_ms(cause::kAllocatorBound), 3.007, 1e-6);
}

TEST(TracedRank, DataParallelIsAdvisedToBecomeDdp) {
  ScriptedRank rank;
  rank.host_us = 1'000;
  rank.steps(4, [&] {
    for (rank.gpu = 0; rank.gpu < 2; ++rank.gpu) rank.scope("DataParallel.forward", [&] { rank.passes(4'000); });
  });
  const RunRecord run = explain_ranks({rank});
  ASSERT_EQ(causes_in(run), "launch-bound");
  EXPECT_THAT(run.diagnosis.findings[0].advice, HasSubstr("DistributedDataParallel"));
  EXPECT_NEAR(*run.diagnosis.findings[0].predicted_step_ms, 5, 0.1);
}

TEST(TracedRank, WithoutMarkersTheOptimizerBoundsTheSteps) {
  ScriptedRank rank;
  rank.passes(10'000);
  const RunRecord one = explain_ranks({rank});
  EXPECT_THAT(notes_in(one), HasSubstr("no step markers, so all of it counts as one step"));
  EXPECT_NEAR(one.step_ms(), 10.01, 1e-6);

  for (int step = 0; step < 3; ++step) rank.passes(10'000);
  const RunRecord several = explain_ranks({rank});
  EXPECT_THAT(notes_in(several), HasSubstr("no step markers, so a step is taken to end with each optimizer step"));
  EXPECT_EQ(several.result.steps, 3);
  EXPECT_NEAR(several.step_ms(), 10, 1e-6);
}

TEST(TracedRank, TheEmptyStepAfterTheLoopDoesNotCount) {
  ScriptedRank rank;
  rank.steps(1, [&] { rank.passes(10'000); });
  rank.steps(1, [&] { rank.python(30); });
  const RunRecord run = explain_ranks({rank});
  EXPECT_EQ(run.result.steps, 1);
  EXPECT_THAT(notes_in(run), HasSubstr("a single step"));
}

TEST(TracedRank, TheSpellingsOfVersion19GiveTheSameAccount) {
  ScriptedRank rank = one_rank([](ScriptedRank& each) {
    each.load(3'000);
    each.upload(500);
    each.passes(10'000);
    each.item();
  });
  const Account today = explain_ranks({rank}).mean_account();
  const std::map<std::string, std::string> old{{"cpu_op", "Operator"},
                                               {"user_annotation", "Operator"},
                                               {"cuda_runtime", "Runtime"},
                                               {"kernel", "Kernel"},
                                               {"gpu_memcpy", "Memcpy"}};
  for (auto& event : rank.document["traceEvents"]) {
    event["tid"] = (event["args"].contains("device") ? "stream " : "") + event["tid"].dump();
    event["cat"] = old.at(event["cat"]);
    if (event["name"].get<std::string>().starts_with("autograd::engine")) event["name"] = "AddmmBackward";
  }
  EXPECT_EQ(explain_ranks({rank}).mean_account().parts, today.parts);
}

TEST(TracedRank, AForecastReplaysEachGradientFromWhenItIsReady) {
  const auto step_on_two = [](int first_elements, int last_elements) {
    const RunRecord run = explain_ranks({one_rank([&](ScriptedRank& rank) {
      rank.forward(5'000);
      rank.backward(1'000, first_elements);
      rank.backward(9'000, last_elements);
      rank.update(1'000);
    })});
    const Forecast forecast = make_forecast(traced_workload(run, std::nullopt, {2}),
                                            {.ranks = {2}, .links = {parse_link("1GB/s,0us")}, .bucket_mib = 4});
    return forecast.links[0].weak[0].projection.step_ms;
  };
  // 4 MB take 4 ms and 1 MB takes 1 ms. What is ready 9 ms before the end of backward is hidden.
  EXPECT_NEAR(step_on_two(1'000'000, 250'000), 16 + 1, 0.02);
  EXPECT_NEAR(step_on_two(250'000, 1'000'000), 16 + 4, 0.02);
}

TEST(TracedRank, AForecastNeedsTheGradientsSizes) {
  const RunRecord run = explain_ranks({one_rank([](ScriptedRank& rank) {
    rank.forward(5'000);
    rank.backward(5'000, 0);
  })});
  EXPECT_THAT(input_error_of([&] { traced_workload(run, std::nullopt, {2}); }), HasSubstr("record_shapes=True"));
  EXPECT_EQ(traced_workload(run, 4, {2}).weak.layers.at(0).elements, 1 << 20);
}

}  // namespace
}  // namespace lockstep::testing
