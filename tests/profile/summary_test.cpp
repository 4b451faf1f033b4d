// summary.json is written and read through one list of fields.
#include "engine/record/summary.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <set>

#include "apps/cli/spelling.hpp"
#include "engine/io/files.hpp"
#include "kernels/runtime/errors.hpp"
#include "tests/support/files.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Summary : public ::testing::Test {
 protected:
  static Json stored(const std::string& run) { return Json::parse(read_file(fixture(run) / "summary.json")); }
  RunRecord read(const Json& summary) const {
    return read_summary(folder_.write("summary.json", summary.dump()), kFlagSpelling);
  }
  std::string error_with(const char* pointer, const Json& value) const {
    Json summary = stored("format-1-two-ranks");
    summary[Json::json_pointer(pointer)] = value;
    try {
      read(summary);
    } catch (const InputError& error) {
      return error.what();
    }
    return "no error";
  }

  TemporaryFolder folder_;
};

TEST_F(Summary, AStoredRunIsWrittenAgainToTheByte) {
  for (const char* name : {"format-1-two-ranks", "format-1-rehearsal"}) {
    EXPECT_EQ(json_text(summary_json(read_summary(fixture(name), kFlagSpelling), kFlagSpelling)),
              read_file(fixture(name) / "summary.json"));
  }
}

TEST_F(Summary, FieldsThatNeedAGpuOrValidationSurviveToo) {
  Json summary = stored("format-1-two-ranks");
  summary.update(Json::parse(R"({"device": "cuda", "grad_precision": "bf16", "kernel": "graph", "finished": false,
      "resumed_from": 5, "stopped_early": true, "best_step": 7, "final_loss": -2.5,
      "validation": {"count": 9, "loss": 0.5, "accuracy": 0.75}})"));
  summary["account"][1].update(
      Json::parse(R"({"kernels": [{"name": "gemm", "phase": "forward", "launches": 2, "ms": 1}],
      "by_cupti": {"forward": 1, "backward": 2, "optimizer": 0.5}})"));
  const RunRecord run = read(summary);
  EXPECT_TRUE(run.on_gpu());
  EXPECT_EQ(run.profile.gradient_type, DType::bf16);
  EXPECT_EQ(summary_json(run, kFlagSpelling), summary);
}

TEST_F(Summary, TheEarliestFormatLosesNoField) {
  const RunRecord run = read_summary(fixture("format-1"), kFlagSpelling);
  EXPECT_EQ(run.setup.program, "train_lstm");
  EXPECT_EQ(run.profile.tokens, 96.0 / 5);
  for (const Json& difference : Json::diff(stored("format-1"), summary_json(run, kFlagSpelling)))
    EXPECT_EQ(difference["op"], "add") << difference;
}

TEST_F(Summary, AdviceIsTypedInTheRecordAndSpeltInTheFile) {
  RunRecord run = read(stored("format-1-two-ranks"));
  run.setup.arguments = {"⟨batch⟩.csv"};
  run.diagnosis.findings = {{.advice = fmt::format("Raise {}.", setting::kBatch),
                             .changes = {{setting::kPrefetch}, {setting::kBatch, "8"}},
                             .launcher_changes = {{setting::kRanks, "1"}}}};
  Json summary = summary_json(run, kFlagSpelling);
  Json& finding = summary["findings"][0];
  EXPECT_EQ(finding["advice"], "Raise --batch.");
  EXPECT_EQ(finding["flags"], Json({"--prefetch", "--batch", "8"}));
  EXPECT_EQ(finding["launcher_flags"], Json({"-np", "1"}));
  EXPECT_EQ(summary["arguments"][0], "⟨batch⟩.csv") << "what the user typed is not spelt";
  EXPECT_EQ(read(summary).diagnosis.findings[0].changes, run.diagnosis.findings[0].changes);

  finding["flags"] = {"--prefetch", "--newer", "3", ""};
  EXPECT_THAT(read(summary).diagnosis.findings[0].changes,
              ElementsAre(SettingChange{setting::kPrefetch}, SettingChange{.value = "--newer"},
                          SettingChange{.value = "3"}, SettingChange{}));
  EXPECT_EQ(summary_json(read(summary), kFlagSpelling), summary);
}

TEST_F(Summary, ADamagedOrMissingFieldIsNamed) {
  EXPECT_THAT(error_with("/account/1/parts/forward", nullptr), HasSubstr("account[1].parts.forward is missing"));
  EXPECT_THAT(error_with("/step_ms/mean", "fast"), HasSubstr("step_ms.mean is not a number"));
  EXPECT_THAT(error_with("/step_ms/mean", 1e-300), HasSubstr("step_ms.mean is too short"));
  EXPECT_THAT(error_with("/ranks", 1.5), HasSubstr("ranks is not a whole number from 1"));
  EXPECT_THAT(error_with("/batch", 1e10), HasSubstr("batch is not a whole number"));
  EXPECT_THAT(error_with("/findings/0/flags/0", 3), HasSubstr("findings[0].flags[0] is not text"));
  EXPECT_THAT(error_with("/notes", "one"), HasSubstr("notes is not a list"));
  EXPECT_THAT(error_with("/memory", 7), HasSubstr("memory is not an object"));
  EXPECT_THAT(error_with("/finished", 1), HasSubstr("finished is not true or false"));
  EXPECT_THAT(error_with("/rehearsed", true), HasSubstr("link is missing"));
  EXPECT_THAT(error_with("/account", Json::array()), HasSubstr("account has no ranks"));
  EXPECT_THAT(error_with("/extra", Json::parse(std::string(40, '[') + std::string(40, ']'))), HasSubstr("too deeply"));
}

TEST_F(Summary, TheCurvesAndTheTimelineOfAStoredRunAreWhole) {
  RunRecord run = read_summary(fixture("format-1-two-ranks"), kFlagSpelling);
  read_history(run);
  EXPECT_EQ(run.curves.damage + run.timeline.damage, "");
  EXPECT_EQ(std::ssize(run.curves.loss.bins()), run.result.steps);
  EXPECT_EQ(std::ssize(run.curves.step_ms.bins()), run.result.timed_steps);
  const Json events = Json::parse(read_file(run.folder / "trace.json"))["traceEvents"];
  EXPECT_EQ(std::ssize(run.timeline.events),
            std::ranges::count_if(events, [](const Json& each) { return each["ph"] == "X"; }));
}

TEST_F(Summary, NoTwoTracksOfATraceShareAThreadId) {
  Timeline written;
  for (const int rank : {0, 1, 2}) {
    for (const Track track : {Track::compute, Track::exchange, Track::host})
      written.events.push_back({rank, track, 1, 0, 1, Part::copy, "copy"});
  }
  const std::string text = trace_json(written, 3, false);
  const Json trace = Json::parse(text);
  std::set<int> ids;
  for (const Json& event : trace["traceEvents"]) {
    if (event.contains("tid")) ids.insert(event["tid"].get<int>());
  }
  ASSERT_EQ(ids.size(), 9U);
  EXPECT_GT(*ids.begin(), 2) << "Perfetto takes 0, and a rank's own number, for its process's main thread";
  const Timeline read = read_timeline(folder_.write("trace.json", text));
  EXPECT_TRUE(std::ranges::equal(read.events, written.events, {}, &TimelineEvent::track, &TimelineEvent::track));
}

TEST_F(Summary, ADamagedEventIsNamedAndLeftOut) {
  const Timeline timeline = read_timeline(folder_.write("trace.json", R"({"traceEvents": [
      {"ph": "X", "pid": 0, "tid": 7, "ts": 0, "dur": 5},
      {"ph": "X", "pid": 1, "tid": 2, "ts": 1000, "dur": 500, "cat": "copy", "args": {"step": 3}}]})"));
  EXPECT_EQ(timeline.damage, "traceEvents[0].tid is not a whole number from 0 to 2");
  EXPECT_THAT(timeline.events, ElementsAre(::testing::FieldsAre(1, Track::host, 3, 1, 0.5, Part::copy, "")));
}

}  // namespace
}  // namespace lockstep::testing
