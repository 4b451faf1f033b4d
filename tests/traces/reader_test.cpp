// The reader, on files in any layout, damaged files, and files beyond its limits.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <zlib.h>

#include <bitset>
#include <random>

#include "engine/io/files.hpp"
#include "engine/kineto/trace.hpp"
#include "tests/support/files.hpp"
#include "tests/traces/scripted_rank.hpp"
#include "tests/traces/trace_trial.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

ScriptedRank varied_rank(int steps) {
  ScriptedRank rank(0, 1);
  rank.steps(steps, [&] {
    rank.load(300);
    rank.upload(50);
    rank.passes(1'000);
    rank.allreduce(200);
    rank.item();
  });
  return rank;
}

class TraceReader : public ::testing::Test {
 protected:
  kineto::Trace read(const std::string& text) const { return kineto::read_trace(folder_.write("t.json", text)); }
  std::string refusal(const std::string& text) const {
    return input_error_of([&] { read(text); });
  }

  std::string gzipped(const std::string& text, int times = 1, const std::string& opening = "") const {
    const std::filesystem::path path = folder_.path() / "packed";
    gzFile file = gzopen(path.c_str(), "wb");
    EXPECT_GE(gzputs(file, opening.c_str()), 0);
    for (int time = 0; time < times; ++time) EXPECT_GT(gzputs(file, text.c_str()), 0);
    EXPECT_EQ(gzclose(file), Z_OK);
    return read_file(path);
  }

  static std::string with_kernel(const std::string& name, const std::string& arguments = "") {
    return R"({"traceEvents":[{"ph":"X","cat":"kernel","name":")" + name + R"(","ts":0,"dur":5,"args":{)" + arguments +
           "}}]}";
  }

  TemporaryFolder folder_;
  std::mt19937 random_{1};
};

TEST(Intervals, AgreeWithSetsOfBits) {
  constexpr int kBits = 48;
  std::mt19937 random(1);
  const auto draw = [&](std::bitset<kBits>& bits) {
    std::vector<kineto::Interval> intervals(random() % 8);
    for (kineto::Interval& interval : intervals) {
      const int begin = static_cast<int>(random() % 36);
      const int end = begin + static_cast<int>(random() % 12) - 1;
      for (int bit = begin; bit < end; ++bit) bits.set(bit);
      interval = {1.0 * begin, 1.0 * end};
    }
    return kineto::Intervals(intervals);
  };
  for (int trial = 0; trial < 2000; ++trial) {
    std::bitset<kBits> a;
    std::bitset<kBits> b;
    const kineto::Intervals one = draw(a);
    const kineto::Intervals other = draw(b);
    for (const auto& [set, bits] : {std::pair{one | other, a | b}, {one & other, a & b}, {one - other, a & ~b}}) {
      ASSERT_EQ(set.ms(), bits.count());
      ASSERT_EQ(set.ms_within({16, kBits}), (bits >> 16).count());
      for (int bit = 0; bit < kBits; ++bit) ASSERT_EQ(set.holds(bit), bits[bit]);
    }
  }
}

// The files span several of the reader's pieces, and hold what looks like the end of an event where none is.
TEST_F(TraceReader, LayoutOrderAndCompressionDoNotChangeTheAccount) {
  const ScriptedRank rank = varied_rank(40);
  const Account expected = explain_ranks({rank}).mean_account();
  for (int trial = 0; trial < 6; ++trial) {
    nlohmann::ordered_json document = rank.document;
    auto& events = document["traceEvents"];
    std::shuffle(events.begin(), events.end(), random_);
    for (auto& event : events) {
      std::string decoy(random_() % 12000, ' ');
      if (trial % 3 == 0) event["args"]["text"] = fmt::format("{0}{1}{0}}},{{", decoy, R"(}, {"ph": \"X"]\)");
      if (trial % 3 == 1) event["args"]["list"] = {{{"a", decoy}}, {{"traceEvents", {1}}}, {{"b", decoy}}};
    }
    document["deviceProperties"] = {{{"id", 0}, {"name", "A"}}, {{"id", 1}, {"name", "B"}}};
    const std::string text = document.dump(trial % 2 == 0 ? -1 : 30);
    const RunRecord run = explain_traces({trial < 3 ? text : gzipped(text)});
    EXPECT_THAT(run.mean_account().parts, ::testing::Pointwise(::testing::DoubleNear(1e-9), expected.parts)) << trial;
    EXPECT_EQ(run.setup.device_name, "A");
  }
}

TEST_F(TraceReader, EveryFileThatIsCutShortSaysSo) {
  ScriptedRank rank = varied_rank(1);
  rank.document["traceName"] = "after the events";
  for (const std::string& whole : {rank.text(), gzipped(rank.text())}) {
    for (std::size_t size = 2; size<whole.size(); size += size + 40> whole.size() ? 1 : 7)
      ASSERT_THAT(refusal(whole.substr(0, size)), HasSubstr("is cut off")) << size;
  }
}

TEST_F(TraceReader, AnyChangedFileIsRefusedOrHasAnAccountThatAddsUp) {
  const std::string whole = varied_rank(2).text();
  const std::string_view replacements = "0123456789-e\"{}[],: x";
  int accepted = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    std::string text = whole;
    for (int change = 0; change <= trial % 4; ++change)
      text[random_() % text.size()] = replacements[random_() % (trial % 2 == 0 ? 10 : replacements.size())];
    accepted += try_trace(folder_.write("t.json", text)) ? 1 : 0;
  }
  EXPECT_GT(accepted, 200);
  EXPECT_LT(accepted, 1400);
}

TEST_F(TraceReader, EventsAtAnyTimesGiveAnAccountThatAddsUp) {
  int accepted = 0;  // one whose steps take no time is refused
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<ScriptedRank> ranks(2, varied_rank(3));
    for (int number = 0; ScriptedRank & rank : ranks) {
      rank.document["distributedInfo"] = {{"rank", number++}, {"world_size", 2}};
      for (auto& event : rank.document["traceEvents"]) {
        if (random_() % 8 == 0) event[random_() % 2 == 0 ? "ts" : "dur"] = random_() % 5000;
      }
      folder_.write(std::to_string(number) + ".json", rank.text());
    }
    accepted += try_trace(folder_.path()) ? 1 : 0;
  }
  EXPECT_GT(accepted, 290);
}

TEST_F(TraceReader, WhatIsNoTraceIsRefusedWithItsCause) {
  EXPECT_THAT(refusal(""), HasSubstr("t.json is empty"));
  EXPECT_THAT(refusal(gzipped("", 0)), HasSubstr("is empty"));
  EXPECT_THAT(refusal("step,loss\n"), HasSubstr("is not JSON"));
  EXPECT_THAT(refusal(R"({"lr": 0.1, "nested": {"traceEvents": []}})"), HasSubstr("it has no traceEvents"));
  EXPECT_THAT(refusal("[1, 2]"), HasSubstr("it has no traceEvents"));
  EXPECT_THAT(refusal(R"({"traceEvents": []})"), HasSubstr("no operators and no kernels"));
  EXPECT_THAT(refusal(R"({"traceEvents": [{"ph":"X","cat":"v8","ts":1,"dur":1}]})"),
              HasSubstr("no operators and no kernels"));
  EXPECT_THAT(refusal(R"({"traceEvents": [{}, 3]})"), HasSubstr("event 2 is not an object"));
  EXPECT_THAT(refusal(R"({"traceEvents": [{"a" 1}]})"), HasSubstr("is not valid JSON between bytes"));
  EXPECT_THAT(refusal(R"({"traceEvents": [{"ph":"X","cat":"kernel","ts":"x","dur":1}]})"), HasSubstr("no valid ts"));
  EXPECT_THAT(refusal(with_kernel("k") + "{}"), HasSubstr("is not valid JSON outside its events"));
  EXPECT_THAT(refusal(R"({"distributedInfo":{"rank":2,"world_size":2},)" + with_kernel("k").substr(1)),
              HasSubstr("no valid rank"));
}

TEST_F(TraceReader, WhatKinetoWritesThoughJsonForbidsItIsRead) {
  const auto name_in = [&](const std::string& text) { return read(text).names.at(0); };
  EXPECT_EQ(name_in(with_kernel("k", R"("a": N/A, "b": inf, "c": -nan, "d": null)")), "k");
  EXPECT_EQ(name_in(with_kernel("a\nb\xff")), "a b?");
  EXPECT_EQ(name_in(with_kernel(R"(C:\users\me\"N/A)")), R"(C:/users/me"N/A)");
  EXPECT_EQ(name_in("\xef\xbb\xbf" + with_kernel(R"(é\u001b[2J)")), "é [2J");
}

TEST_F(TraceReader, ItsLimitsHold) {
  EXPECT_EQ(read(with_kernel(std::string(5000, 'k'))).names.at(0).size(), 512);
  EXPECT_THAT(refusal(with_kernel(std::string(10 << 20, 'k'))), HasSubstr("has a value of over 8 MiB"));
  EXPECT_THAT(refusal(with_kernel("k", R"("a":)" + std::string(5000, '[') + std::string(5000, ']'))),
              HasSubstr("too deep"));
  const std::string filler = R"({"a":")" + std::string(1 << 16, ' ') + R"("},)";
  EXPECT_THAT(refusal(gzipped(filler, 1100, R"({"traceEvents":[)")), HasSubstr("expands over 200 times"));
}

}  // namespace
}  // namespace lockstep::testing
