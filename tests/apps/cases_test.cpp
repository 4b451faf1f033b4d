// The cases on made-up machines: their conclusions must follow the figures, whichever way those fall.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "apps/cases/catalog/catalog.hpp"

namespace lockstep::classic {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

const Conditions kOneGpu{.device = DeviceKind::cuda, .gpus = 1, .cores = 8};
const Conditions kTwoGpus{.device = DeviceKind::cuda, .gpus = 2, .cores = 8};
const Conditions kTwoCores{.cores = 2};

struct Costs {
  double forward_ms = 1;
  double exchange_ms = 0;
  std::map<std::string, double> findings;  // they add to the step
};

bool has(const Trial& trial, const char* flag) { return trial.command.find(flag) != std::string::npos; }
int batch_of(const Trial& trial) {
  return has(trial, "--batch") ? std::stoi(trial.command.substr(trial.command.find("--batch") + 8)) : 64;
}

class MadeUpLab : public Lab {
 public:
  using Lab::Lab;

  std::function<Costs(const Trial&)> costs_of = [](const Trial&) { return Costs{}; };
  std::function<double(const AttentionSweep&, Index, int)> attention_ms = [](const auto&...) { return 1; };
  std::vector<Trial> trials;

  Run run(const Trial& trial) override {
    trials.push_back(trial);
    const Costs costs = costs_of(trial);
    Run run{{.name = trial.name,
             .setup = {.parameters = 1000},
             .result = {.steps = trial.steps, .warmup_steps = 1},
             .profile = {.ranks = {{.machine = {.host_ghz = 3}}},
                         .batch = batch_of(trial),
                         .startup_ms = {{"connect", 1}}}},
            trial.command,
            {{1, 0, 1, 99}, {2, 0, 4, 2}, {3, 0, 8, 4}, {4, 0, 1, 0.5}}};
    if (trial.ranks == Ranks::two_rehearsed) run.profile.rehearsal = {2, trial.link};
    Account& account = run.profile.ranks.front().account;
    account[Part::forward] = costs.forward_ms;
    account[Part::exchange] = costs.exchange_ms;
    account.step_ms = costs.forward_ms + costs.exchange_ms;
    for (const auto& [cause, ms] : costs.findings) {
      account.step_ms += ms;
      run.diagnosis.findings.push_back({.cause = cause, .ms_per_step = ms});
    }
    run.result.step_ms.mean = account.step_ms;
    return run;
  }

  // A nanosecond a byte.
  std::vector<double> time_staged_copies(const std::vector<Index>& bytes) override {
    std::vector<double> times(bytes.size());
    std::ranges::transform(bytes, times.begin(), [](Index size) { return static_cast<double>(size) / 1e6; });
    return times;
  }

  StepGrid time_attention(const AttentionSweep& sweep) override {
    StepGrid grid(sweep.widths.size());
    for (std::size_t width = 0; width < grid.size(); ++width) {
      for (const int batch : sweep.batches) grid[width].push_back(attention_ms(sweep, sweep.widths[width], batch));
    }
    return grid;
  }
};

std::vector<std::string> row_of(const report::Table& table, const std::string& name) {
  for (const report::TableRow& row : table.rows) {
    if (row.cells.front().starts_with(name)) return {row.cells.begin() + 1, row.cells.end()};
  }
  return {};
}

using Cells = std::vector<std::string>;

TEST(Cases, TwoRanksAreRealOnlyWhereEachHasADevice) {
  for (const Case& which : kCases) {
    for (const auto& [conditions, real] :
         {std::pair{kOneGpu, false}, {kTwoGpus, true}, {kTwoCores, true}, {{}, false}}) {
      MadeUpLab lab(conditions);
      const Story story = which.investigate(lab);
      const bool rehearsed = which.has_link && !real;
      EXPECT_EQ(story.before.rehearsed(), rehearsed) << which.complaint;
      EXPECT_EQ(story.after.rehearsed(), rehearsed) << which.complaint;
      EXPECT_THAT(story.caveats.front(), ::testing::StartsWith(rehearsed ? "Modelled" : "Real"));
      EXPECT_EQ(story_text(story).find("before (rehearsed)") != std::string::npos, rehearsed);
    }
  }
}

TEST(Cases, OnlyACpuOrTheQuickFormCutsTheSteps) {
  for (const auto& [conditions, steps] :
       {std::pair{kOneGpu, 800}, {kTwoCores, 300}, {{.cores = 2, .quick = true}, 6}}) {
    MadeUpLab lab(conditions);
    lab.costs_of = [](const Trial&) { return Costs{100}; };
    const Story story = no_speed_up(lab);
    EXPECT_EQ(story.before.result.steps, steps);
    EXPECT_EQ(story.caveats.back() == fmt::format("Scaled down: {} steps, not 800.", steps), steps < 800);
  }
}

TEST(Cases, EachFindingIsFollowedThroughTheCure) {
  MadeUpLab lab(kOneGpu);
  lab.costs_of = [](const Trial& trial) {
    return has(trial, "--no-shard") ? Costs{1, 0, {{"input-bound", 8}, {"copy-bound", 2}, {"launch-bound", 2}}}
                                    : Costs{1, 0, {{"copy-bound", 1}, {"launch-bound", 2}, {"straggler", 3}}};
  };
  const report::Table table = before_and_after(no_speed_up(lab));
  EXPECT_EQ(row_of(table, "step"), (Cells{"13.0 ms", "7.00 ms", ""}));
  EXPECT_EQ(row_of(table, "input-bound"), (Cells{"8.00 ms", "-", "removed"}));
  EXPECT_EQ(row_of(table, "copy-bound"), (Cells{"2.00 ms", "1.00 ms", "shrunk"}));
  EXPECT_EQ(row_of(table, "launch-bound"), (Cells{"2.00 ms", "2.00 ms", "not cured"}));
  EXPECT_EQ(row_of(table, "straggler"), (Cells{"-", "3.00 ms", "new"}));
  EXPECT_EQ(row_of(table, "duplicated-work"), (Cells{"-", "-", "not found here"}));
}

TEST(Cases, StartUpIsNotClaimedAsCured) {
  MadeUpLab lab(kOneGpu);
  lab.costs_of = [](const Trial& trial) {
    return has(trial, "--slow-start") ? Costs{1, 0, {{"startup-dominated", 9}}} : Costs{};
  };
  EXPECT_EQ(row_of(before_and_after(two_slower_than_one(lab)), "startup-dominated"),
            (Cells{"9.00 ms", "-", "left out"}));
}

TEST(Cases, AVerdictMentionsRehearsalsAndDisturbedRuns) {
  MadeUpLab lab(kOneGpu);
  lab.costs_of = [](const Trial& trial) {
    return has(trial, "--no-shard") ? Costs{1, 0, {{"straggler", 1}}} : Costs{};
  };
  Story story = twice_as_long(lab);
  qualify(story, false, {story.after});
  EXPECT_THAT(story.verdict, HasSubstr("rehearsed, not measured"));
  EXPECT_THAT(story.caveats, Each(Not(HasSubstr("Disturbed"))));
  qualify(story, false, {story.before, story.after});
  EXPECT_THAT(story.caveats.back(), HasSubstr("Disturbed: 1 of the 2 runs"));
}

TEST(Cases, TheSlotIsBlamedOnlyIfTheExchangeCostsTime) {
  MadeUpLab lab(kOneGpu);
  lab.costs_of = [](const Trial& trial) { return Costs{has(trial, "--host-data") ? 20.0 : 1.0}; };
  EXPECT_EQ(no_speed_up(lab).verdict,
            "Two ranks were about as fast as one, and the slot is not the cause. The cure takes the step from 20.0 ms "
            "to 1.00 ms (20.0x as fast).");
  lab.costs_of = [](const Trial& trial) { return Costs{1, trial.link.name == "pcie3x4" ? 1.0 : 0.0}; };
  EXPECT_THAT(no_speed_up(lab).verdict,
              AllOf(HasSubstr("2.00x slower than one"), HasSubstr("part of the cause"), HasSubstr("no clear change")));
}

TEST(Cases, ASecondRankPaysOnlyFromWhereItStaysAhead) {
  MadeUpLab lab(kOneGpu);
  for (const auto& [behind_at, verdict] : {std::pair{16, "beat one from a batch of 64"}, {256, "no lasting gain"}}) {
    lab.costs_of = [behind_at = behind_at](const Trial& trial) {
      return Costs{trial.ranks == Ranks::one || batch_of(trial) == behind_at ? 2.0 : 1.0};
    };
    const Story story = two_slower_than_one(lab);
    EXPECT_THAT(story.verdict, HasSubstr(verdict));
    EXPECT_THAT(story.conclusions.front(), HasSubstr("on this machine it is not the trouble"));
  }
}

TEST(Cases, TheFusedKernelIsCreditedOnlyWithWhatItRemoves) {
  MadeUpLab lab(kOneGpu);
  for (const auto& [fused_ms, verdict] : {std::pair{1.0, "removes"}, {1.5, "weakens"}, {3.9, "does not remove"}}) {
    lab.costs_of = [fused_ms = fused_ms](const Trial& trial) {
      return Costs{!has(trial, "--slow-host 4") ? 1 : has(trial, "fused") ? fused_ms : 4};
    };
    EXPECT_THAT(better_hardware_slower(lab).verdict, HasSubstr(fmt::format("fused kernel {} the dependence", verdict)));
  }
  EXPECT_EQ(better_hardware_slower(lab).before.result.steps, 30'001);
}

TEST(Cases, EpochsAreWholeAndTransfersAddUp) {
  MadeUpLab lab(kOneGpu);
  const Story story = twice_as_long(lab);
  for (const Trial& trial : lab.trials) EXPECT_EQ((trial.steps - 10) % ceil_div(9, batch_of(trial)), 0) << trial.name;
  EXPECT_EQ(row_of(story.tables[0], "sharded"), (Cells{"4+4, 1+0", "0%", "4.00 ms", "0.50 ms", "2.00 ms", "1.50x"}));
  // Three times two images of a mebibyte and twice 4 kB of weights; five hops of 2.5 us, and 11.0 GB/s.
  EXPECT_EQ(row_of(story.tables[1], "one process"), (Cells{"6.30 MB", "6.30 ms", "0.58 ms"}));
  EXPECT_EQ(row_of(story.tables[1], "two ranks"), (Cells{"4.00 kB", "4.00 us", "20.4 us"}));
}

TEST(Cases, TheGpuMustBeatTheBetterOfOneThreadAndAll) {
  MadeUpLab lab(kOneGpu);
  lab.attention_ms = [](const AttentionSweep& sweep, Index width, int batch) -> double {
    if (sweep.device == DeviceKind::cuda) return sweep.kernel ? 200 : 1;
    if (sweep.threads == 1 && batch > 32) return NAN;
    return static_cast<double>(width) * batch / (sweep.threads == 1 ? 4 : 16);
  };
  const Story story = gpu_no_faster(lab);
  EXPECT_THAT(story.verdict, HasSubstr("the GPU was 25.0x slower than the CPU"));
  EXPECT_THAT(story.conclusions, Contains("GPU, stepwise, against CPU: at width 16 no lasting lead; at width 64 ahead "
                                          "from batch 64; at width 256 ahead from batch 16."));
}

TEST(Cases, WithoutAGpuNoneIsDrawn) {
  MadeUpLab lab(kTwoCores);
  const Story story = gpu_no_faster(lab);
  EXPECT_THAT(story.verdict, HasSubstr("No GPU ran"));
  ASSERT_FALSE(story.pictures.empty());
  for (const Picture& picture : story.pictures)
    EXPECT_THAT(picture.chart.series, Each(::testing::Field(&ChartSeries::name, Not(HasSubstr("GPU")))));
}

}  // namespace
}  // namespace lockstep::classic
