// What the report says. tests/browser checks how it behaves.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "apps/cli/explanation.hpp"
#include "apps/cli/spelling.hpp"
#include "engine/io/files.hpp"
#include "engine/record/summary.hpp"
#include "engine/report/drawing/axis.hpp"
#include "engine/report/drawing/text.hpp"
#include "engine/report/page.hpp"
#include "engine/report/sections/stretches.hpp"
#include "kernels/runtime/errors.hpp"
#include "tests/support/files.hpp"

namespace lockstep::report {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Json summary_of(int ranks) {
  Json summary = Json::parse(R"({"format": 1, "device": "cpu", "step_ms": {"mean": 10}, "tokens_per_step": 50,
      "verdict": "The link is slow.", "steps": 100, "warmup_steps": 10, "notes": ["A note."],
      "link": null, "startup": {"total_ms": 900, "parts": {"mpi": 300}}, "bucket_detail": [{"bytes": 2097152, "transfer_ms": 4}],
      "memory": {"peak_mib": 20, "curve": [{"step": 1, "live_mib": 20, "reserved_mib": 24}]},
      "findings": [{"cause": "slow-link", "title": "A title", "rank": 1, "ms_per_step": 4, "evidence": "Seen.", "advice": "Do.",
                    "flags": ["--link", "a b"], "launcher_flags": ["--bind-to", "none"], "predicted_step_ms": 8}]})");
  const Json account =
      Json::parse(R"({"step_ms": 10, "parts": {"forward": 2, "backward": 3, "optimizer": 1, "exchange": 4,
      "input": 0, "copy": 0, "peer_wait": 0, "allocator": 0, "launch": 0, "other": 0},
      "hidden_exchange_ms": 1, "work": {"samples": 4, "tokens": 50, "longest": 20}, "machine": {"host": "desk", "host_ghz": 3},
      "layers": [{"name": "lstm.l0", "forward_ms": 2, "backward_ms": 3}]})");
  summary["ranks"] = ranks;
  summary["account"] = std::vector(ranks, account);
  return summary;
}

// Steps of 10 ms, but for every second in the last stretch up to step 90, which takes 30.
std::string trace_of(int ranks) {
  std::string events = R"({"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "rank 0"}})";
  for (int step = 11; step <= 100; step += step == 20 ? 61 : 1) {
    for (int span = 0; span < 3 * ranks; ++span) {
      events += fmt::format(
          R"(,{{"ph":"X","pid":{},"tid":{},"name":"bucket 0","cat":"exchange","ts":{},"dur":{},"args":{{"step":{}}}}})",
          span / 3, span % 3, step * 30000, step > 80 && step <= 90 && step % 2 == 0 ? 30000 : 10000, step);
    }
  }
  return R"({"traceEvents": [)" + events + "]}";
}

class Report : public ::testing::Test {
 protected:
  // Without the styles and the script, which have words of their own.
  static std::string body_of(const ReportPage& page) {
    const std::string html = render_report(page, kFlagSpelling);
    const std::size_t begin = html.find("<main>");
    return html.substr(begin, html.find("</main>") - begin);
  }
  static RunRecord record_in(const std::filesystem::path& path) {
    RunRecord run = read_summary(path, kFlagSpelling);
    read_history(run);
    return run;
  }
  RunRecord record_of(const Json& summary) const { return record_in(folder_.write("summary.json", summary.dump())); }
  std::string body_of_run(const Json& summary) const { return body_of({.runs = {record_of(summary)}}); }

  testing::TemporaryFolder folder_;
};

TEST_F(Report, AdviceThatDoublesTheBatchIsShownInSamplesASecond) {
  Json summary = summary_of(2);
  summary["batch"] = 8;
  summary["findings"][0].update({{"flags", {"--batch", "16"}}, {"predicted_step_ms", 12.5}});
  EXPECT_THAT(body_of_run(summary), HasSubstr("1.60× the samples a second"));
  EXPECT_THAT(explanation(record_of(summary), {}), HasSubstr("for 1.60x the samples a second"));
}

TEST_F(Report, ContentionIsNotUsefulCompute) {
  Json summary = summary_of(2);
  for (Json& rank : summary["account"]) rank["contention_ms"] = 1;
  EXPECT_THAT(body_of_run(summary), AllOf(HasSubstr("5.00 ms a step"), HasSubstr("slowed backward by 1.00 ms")));
  EXPECT_THAT(body_of_run(summary),
              AllOf(HasSubstr("slowed by the exchange beside it"), Not(HasSubstr("duplicated work"))));
}

TEST_F(Report, AComparisonsVerdictBlamesWhatTheFindingsDo) {
  Json alone = summary_of(1);
  alone["findings"] = Json::array();
  alone["account"][0]["parts"]["exchange"] = 0;
  alone["account"][0]["step_ms"] = 6;
  for (const auto& [cause, loss] : {std::pair{"shared-device", "shared device, 6.50 ms"},
                                    {"small-batch", "small batch, 4.00 ms"},
                                    {"slow-link", "exchange, 4.00 ms"}}) {
    Json summary = summary_of(2);
    summary["findings"][0]["cause"] = cause;
    EXPECT_THAT(compare_runs(record_of(alone), record_of(summary)).verdict,
                ::testing::EndsWith(fmt::format("The largest loss: {} a step. A title.", loss)));
  }
  Json without_verdict = summary_of(2);
  without_verdict.erase("verdict");
  EXPECT_THAT(body_of_run(without_verdict), HasSubstr("the chief finding is slow-link.</h1>"));
}

TEST_F(Report, GivesTheVerdictAndThenTheFindings) {
  const std::string body = body_of_run(summary_of(2));
  std::size_t place = 0;
  for (const char* text : {"<h1>The link is slow.</h1>",
                           "4.00 ms",
                           "40% of the step",
                           "A title",
                           "culprit: rank 1",
                           "Seen.",
                           "Do.",
                           "--link &#39;a b&#39;",
                           "--bind-to none",
                           "<b>8.00 ms</b> a step in place of 10.0 ms: 1.25×",
                           "A note.",
                           R"(class="exchange slice" x="60.00%" width="40.00%")",
                           "useful compute: 6.00 ms",
                           "exchange: +4.00 ms",
                           "measured step: 10.0 ms",
                           "lstm.l0",
                           "2.10 MB",
                           "Work by rank",
                           "starting MPI",
                           "Device memory",
                           "desk"}) {
    place = body.find(text, place);
    ASSERT_NE(place, std::string::npos) << text;
  }
  EXPECT_THAT(body, Not(HasSubstr("ehearsed")));
}

TEST_F(Report, LabelsGroupsOfBucketsByTheirRangeAsTheTerminalDoes) {
  Json summary = summary_of(2);
  summary["bucket_detail"] = Json::parse(R"([{"bytes": 3000, "transfer_ms": 2, "count": 3},
      {"bytes": 3000, "transfer_ms": 2, "count": 3}, {"bytes": 1000, "transfer_ms": 1, "count": 1}])");
  EXPECT_THAT(body_of_run(summary), AllOf(HasSubstr(">0 to 2</td><td>3.00 kB"), HasSubstr(">3 to 5</td><td>3.00 kB"),
                                          HasSubstr(">6</td><td>1.00 kB")));
  EXPECT_THAT(explanation(record_of(summary), {.detail = true}),
              AllOf(HasSubstr("\n0 to 2  3.00 kB"), HasSubstr("\n3 to 5  3.00 kB"), HasSubstr("\n6       1.00 kB")));
}

TEST_F(Report, LabelsWhatIsModelled) {
  Json summary = summary_of(1);
  summary.update(
      {{"rehearsed", true}, {"ranks", 8}, {"link", {{"name", "pcie3x4"}, {"gb_per_s", 3.2}, {"latency_us", 10}}}});
  EXPECT_THAT(body_of_run(summary),
              AllOf(HasSubstr("Rehearsed, not measured"), HasSubstr("busiest of 8 ranks"), HasSubstr("pcie3x4"),
                    HasSubstr("exchange (modelled)"), Not(HasSubstr("measured step"))));
  EXPECT_THAT(report::standalone_svg(report::draw_chart({.series = {{"eth10", {{1, 2}, {2, 3}}, true}}})),
              AllOf(HasSubstr("eth10 (modelled)"), HasSubstr("series0 dashed")));
}

TEST_F(Report, DrawsAGainInAWaterfallBackwards) {
  const Comparison comparison{.verdict = "Not twice.",
                              .other = {.step_ms = 8},
                              .equal_work = false,
                              .ideal_ms = 5,
                              .losses = {{"exchange", 5, "", Part::exchange}, {"launch", -2, "", Part::launch}}};
  EXPECT_THAT(body_of({.comparisons = std::vector(1, comparison)}),
              AllOf(HasSubstr("<h1>Not twice."), HasSubstr(R"(class="exchange" x="50.00%" width="50.00%")"),
                    HasSubstr(R"(class="launch gain" x="80.00%" width="20.00%")"), HasSubstr("unequal work")));
}

TEST_F(Report, ReadsAFormatOneRun) {
  EXPECT_THAT(body_of({.runs = {record_in(testing::fixture("format-1"))}}),
              AllOf(HasSubstr("A step takes 0.257 ms, and 96% of it is compute."), HasSubstr("without a diagnosis"),
                    HasSubstr("Training loss")));
}

TEST_F(Report, ColoursAFindingByItsCauseAndNotByItsWords) {
  Json summary = summary_of(1);
  EXPECT_THAT(body_of_run(summary), HasSubstr("card finding exchange"));
  summary["findings"][0]["cause"] = "blinking-input";
  EXPECT_THAT(body_of_run(summary), HasSubstr("card finding loss"));
}

TEST_F(Report, SpellsTheSettingsInItsAdvice) {
  RunRecord run = record_of(summary_of(1));
  run.diagnosis.findings[0].advice = fmt::format("Raise {}.", setting::kAccumulate);
  EXPECT_THAT(body_of({.runs = {run}}), HasSubstr("Raise --accumulate."));
}

TEST_F(Report, DrawsAnyValueThatTheReaderAccepts) {
  const Json flat = summary_of(1).flatten();
  const RunRecord usual = record_of(summary_of(2));
  const auto is_sound = Not(::testing::AnyOf(HasSubstr("nan"), HasSubstr("inf"), HasSubstr("<i>")));
  for (const Json& odd :
       {Json(), Json(0), Json(-1), Json(1e18), Json(1e308), Json(1e-310), Json("<i>"), Json::array()}) {
    for (const auto& field : flat.items()) {
      Json summary = summary_of(1);
      summary[Json::json_pointer(field.key())] = odd;
      try {
        const RunRecord run = record_of(summary);
        EXPECT_THAT(body_of({.runs = {run}}), is_sound) << field.key() << " = " << odd;
        EXPECT_THAT(body_of({.runs = {run, usual}, .comparisons = {compare_runs(usual, run)}}), is_sound)
            << field.key() << " = " << odd;
      } catch (const InputError& error) {
        const std::string name = field.key().substr(1, field.key().find('/', 1) - 1);
        EXPECT_THAT(error.what(), ::testing::AnyOf(HasSubstr(name), HasSubstr("timed no step")));
      }
    }
  }
  EXPECT_THAT(body_of({.runs = {{.profile = {.ranks = {{}}}}}}), HasSubstr("No step was timed."));
}

TEST_F(Report, LosesOnlyTheSectionOfADamagedFile) {
  folder_.write("trace.json", trace_of(2).substr(0, 900));
  folder_.write(
      "metrics.jsonl",
      "{\"step\": 1, \"loss\": 2, \"ms\": 1}\n\xff\xfe\n{\"step\": 2, \"loss\": nan, \"ms\": 1}\n{\"step\": 3, \"lo");
  EXPECT_THAT(body_of_run(summary_of(2)),
              AllOf(HasSubstr("trace.json is damaged"),
                    HasSubstr("2 lines could not be read (line 2 is not a whole JSON object)"),
                    HasSubstr("not finite from here"), HasSubstr("By layer")));
}

TEST_F(Report, ThinsMetricsAndKeepsTheirSpikes) {
  std::string lines;
  for (int step = 1; step <= 20000; ++step)
    lines += fmt::format("{{\"step\": {}, \"loss\": {}, \"ms\": 1}}\n", step, step == 12345 ? 65 : 1);
  folder_.write("metrics.jsonl", lines);
  const RunRecord run = record_of(summary_of(1));
  ASSERT_EQ(run.curves.loss.steps_per_bin(), 64);
  ASSERT_EQ(run.curves.loss.bins().size(), 313U);
  EXPECT_THAT(run.curves.loss.bins()[192], ::testing::FieldsAre(64, 64, 64 * (192 * 64 + 32.5), 128, 1, 65));
  EXPECT_THAT(body_of({.runs = {run}}), HasSubstr("the mean of up to 64 steps"));
}

TEST_F(Report, OpensTheTimelineOnTypicalSteps) {
  folder_.write("trace.json", trace_of(2));
  const TimelineView trace = choose_stretches(record_of(summary_of(2)), 4000);
  ASSERT_EQ(trace.stretches.size(), 2U);
  const Stretch& last = trace.stretches.back();
  EXPECT_EQ(last.steps.front().number, 81);
  EXPECT_EQ(last.view_start_ms, last.steps[91 - 81].start_ms);
  EXPECT_EQ(last.view_end_ms, last.steps[93 - 81].end_ms);
}

TEST_F(Report, StaysSmallAndShowsTheCulpritAmongManyRanks) {
  folder_.write("trace.json", trace_of(300));
  const std::string body = body_of_run(summary_of(300));
  EXPECT_LT(body.size(), 1'000'000U);
  EXPECT_THAT(body, AllOf(HasSubstr("129 of 300 ranks are drawn"), HasSubstr(R"(data-lane="rank 1, compute")")));
}

TEST(ReportText, KeepsTextAsText) {
  EXPECT_EQ(escape("<a href=\"x\">&'é"), "&lt;a href=&quot;x&quot;&gt;&amp;&#39;é");
  EXPECT_EQ(escape("a\x01\xff\xc0\xbc\xe2\x82"), "a\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd");
  EXPECT_EQ(escape("\xe2\x80\xae\xed\xa0\x80\n"), std::string("\ufffd\ufffd\ufffd\ufffd\ufffd\ufffd\n"));
  EXPECT_THAT(wrap_lines("it took 12 ms, not 3", 10), ::testing::ElementsAre("it took 12 ms,", "not 3"));
  EXPECT_EQ(shorten("éééé", 3), "éé…");
  EXPECT_EQ(format_number(9.996), "10.0");
  EXPECT_EQ(format_number(-1234567), "−1,234,567");
  EXPECT_EQ(format_duration(0.0123), "12.3 µs");
}

TEST(ReportAxis, HasAFewTicksInsideAnyRange) {
  for (const auto& [low, high] :
       {std::pair{1.0, 1.0}, {1.0, 1024.0}, {0.31, 0.32}, {1e-30, 1e38}, {3.0, 3.0000000001}}) {
    for (const Axis& axis : {linear_axis(low, high), log_axis(low, high, 10), log_axis(low, high, 2)}) {
      EXPECT_THAT(axis.ticks.size(), AllOf(::testing::Ge(2U), ::testing::Le(14U))) << low << " to " << high;
      for (const Tick& tick : axis.ticks) EXPECT_NEAR(axis.percent(tick.value), 50, 50.001);
    }
  }
}

}  // namespace
}  // namespace lockstep::report
