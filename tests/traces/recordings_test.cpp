// Real recordings. scripts/planted_jobs.py made them with PyTorch 2.11 on an H200, and with 2.13 on a CPU.
#include <gmock/gmock.h>

#include "engine/diagnosis/traced.hpp"
#include "engine/kineto/traced_run.hpp"
#include "tests/support/locations.hpp"
#include "tests/traces/scripted_rank.hpp"
#include "tests/traces/trace_trial.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

RunRecord recorded(const std::string& name) { return kineto::read_traced_run({fixture("traces/" + name)}); }

TEST(Recordings, EachHasItsPlantedCauseAndNoOther) {
  for (const auto& [name, causes] : {std::pair{"healthy-transformer", ""},
                                     {"healthy-pair-lstm", ""},
                                     {"host-data-conv", "input-bound"},
                                     {"tiny-lstm", "launch-bound"},
                                     {"item-conv-stacks", "sync-bound"},
                                     {"slow-loader-conv-gloo", "input-bound:1"},
                                     {"slow-loader-lstm-cpu", "input-bound:1"},
                                     {"slow-gpu-transformer", "straggler:1"},
                                     {"slow-link-lstm", "slow-link"}}) {
    EXPECT_EQ(causes_in(recorded(name)), causes) << name;
    EXPECT_TRUE(try_trace(fixture("traces") / name)) << name;
  }
}

TEST(Recordings, ThePlantedDelayIsMeasured) {
  EXPECT_NEAR(recorded("slow-loader-conv-gloo").cost_ms(cause::kInputBound), 50, 1);
}

TEST(Recordings, StacksGiveTheFunctionThatWaits) {
  EXPECT_THAT(recorded("item-conv-stacks").diagnosis.findings.at(0).evidence, HasSubstr("log_statistics"));
}

// examples/pytorch/case_2_two_slower_than_one.py under `lockstep record`. With its cure a step took 7.81 ms.
TEST(Recordings, TheRecorderGivesTheLineAndThePredictionHolds) {
  const RunRecord run = recorded("case-2");
  ASSERT_EQ(causes_in(run), "allocator-bound");
  EXPECT_THAT(run.diagnosis.findings[0].advice, HasSubstr("empty_cache() at case_2_two_slower_than_one.py:20"));
  EXPECT_NEAR(*run.diagnosis.findings[0].predicted_step_ms, 7.81, 0.2);
}

}  // namespace
}  // namespace lockstep::testing
