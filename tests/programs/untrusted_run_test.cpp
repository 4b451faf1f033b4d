// A run folder may come from anyone, so nothing in it may choose what is run or what is written.
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <string>
#include <vector>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using ::testing::HasSubstr;
using ::testing::Not;

class UntrustedRun : public ProgramTest {
 protected:
  // The finding is made up, so that the tests do not depend on the machine's speed.
  void train(const std::string& flags, int ranks = 0) {
    summary_ = run_for_json(
        "train_lstm --device cpu --threads 1 --hidden 4 --layers 1 --batch 4 --steps 3 " + flags + " --out theirs",
        ranks);
    summary_["findings"] = json::parse(R"([{"cause": "input-bound", "title": "Input", "rank": null, "ms_per_step": 1,
        "evidence": "", "advice": "", "flags": ["--prefetch"], "launcher_flags": [], "predicted_step_ms": 1}])");
  }

  json with(const char* list, const std::vector<std::string>& words) const {
    json summary = summary_;
    for (const std::string& word : words) summary[json::json_pointer(list)].push_back(word);
    return summary;
  }

  Outcome verify(const json& summary, const std::string& flags = "") const {
    fs::remove_all(at("tried"));
    folder_.write("theirs/summary.json", summary.dump());
    return run("lockstep explain theirs --verify --steps 2 --out tried " + flags);
  }

  void expect_refused(const json& summary, const std::string& reason) const {
    const Outcome outcome = verify(summary);
    EXPECT_EQ(outcome.status, 2) << reason;
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_FALSE(fs::exists(at("tried"))) << reason;
    EXPECT_FALSE(fs::exists(at("marker"))) << reason;
  }

  fs::path at(const std::string& name) const { return folder_.path() / name; }
  json repeated_run() const { return json::parse(read_file(at("tried/as-it-was/summary.json"))); }

  static constexpr const char* kBuiltIn = "--inputs 2 --outputs 2";
  json summary_;
};

TEST_F(UntrustedRun, WordsThatAreNoTrainersFlagsAreRefusedBeforeAnythingRuns) {
  train(kBuiltIn, 2);
  for (const char* list : {"/arguments", "/findings/0/flags"}) {
    expect_refused(with(list, {":", "-np", "1", "/bin/sh", "-c", "touch marker; exit 1"}), "\":\" is not a flag");
    expect_refused(with(list, {"--mca", "a", "b"}), "\"--mca\" is not a flag");
    expect_refused(with(list, {"--help"}), "\"--help\" is not a flag");
    expect_refused(with(list, {"--config", "flags.toml"}), "\"--config\" is not a flag");
    expect_refused(with(list, {"--batch", ":"}), "--batch must be a whole number");
    expect_refused(with(list, {"--pool", ":"}), "--pool takes a number or a word");
    expect_refused(with(list, {"--id", std::string(":\0x", 3)}), "NUL");
  }
  expect_refused(with("/arguments", {"--train", "/dev/null"}), "a device, pipe or socket");
  expect_refused(with("/findings/0/flags", {"--errors", "marker"}), "may not set --errors");
  expect_refused(with("/findings/0/flags", {"--init", "theirs"}), "may not set --init");
  expect_refused(with("/findings/0/launcher_flags", {"touch", "marker"}), "may not give mpirun \"touch marker\"");
  summary_["program"] = "/bin/sh";
  expect_refused(summary_, "--program");
}

TEST_F(UntrustedRun, ALinksFileIsOnlyReadAndIsFoundFromTheRunsDirectory) {
  folder_.write("times.txt", "2097152 524288 float sum -1 1000 2.10 2.10 0\n");
  train(std::string(kBuiltIn) + " --rehearse 2 --link times.txt");
  expect_refused(with("/arguments", {"--link", "/dev/null"}), "a device, pipe or socket");
  expect_refused(with("/findings/0/flags", {"--rehearse", "2", "--link", "times.txt"}), "may not set --link");
  EXPECT_THAT(verify(with("/arguments", {"--link", "$(touch marker)"})).err, HasSubstr("is not a link"));
  EXPECT_FALSE(fs::exists(at("marker")));

  fs::create_directory(at("elsewhere"));
  fs::rename(at("times.txt"), at("elsewhere/times.txt"));
  summary_["directory"] = at("elsewhere").string();
  const Outcome outcome = verify(summary_);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(repeated_run()["link"]["gb_per_s"], summary_["link"]["gb_per_s"]);
}

TEST_F(UntrustedRun, ItCannotStartAnyNumberOfProcesses) {
  train(kBuiltIn);
  summary_["ranks"] = 100'000;
  expect_refused(summary_, "100000 ranks");
}

TEST_F(UntrustedRun, OneFromPartsOfAGpuIsNotRepeatedOnAWholeOne) {
  train(kBuiltIn);
  summary_["gpu_parts"] = true;
  expect_refused(summary_, "ran on parts of one GPU");
}

TEST_F(UntrustedRun, ScaleAndForecastCheckTheFlagsToo) {
  train(kBuiltIn);
  folder_.write("theirs/summary.json", with("/arguments", {":", "true"}).dump());
  for (const std::string command : {"scale", "forecast"}) {
    EXPECT_THAT(run("lockstep " + command + " theirs --out tried").err, HasSubstr("\":\" is not a flag"));
    EXPECT_FALSE(fs::exists(at("tried")));
  }
}

TEST_F(UntrustedRun, ValuesThatMpirunWouldReadReachTheTrainer) {
  std::string table = ":,-np,x,y\n";
  for (int row = 0; row < 32; ++row) table += std::to_string(row / 4) + ",1," + std::to_string(row % 5) + ",2.5\n";
  folder_.write("table.csv", table);
  train("--train table.csv --target y --id=: --drop=-np", 2);
  json& stored = summary_["arguments"];
  stored.erase(std::find(stored.begin(), stored.end(), "--drop=-np"));
  const Outcome outcome = verify(with("/arguments", {"--drop", "-np", "--overwrite"}));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(repeated_run()["arguments"].get<std::vector<std::string>>(),
              ::testing::AllOf(::testing::IsSupersetOf({"--id=:", "--drop=-np"}), Not(::testing::Contains("-np")),
                               Not(::testing::Contains("--overwrite")), Not(::testing::Contains("theirs"))));
}

TEST_F(UntrustedRun, ItsDirectoryFindsTheDataButIsNotWhereTheJobRuns) {
  folder_.write("data.ts", sorted_ts_text(12));
  train("--train data.ts");
  fs::create_directory(at("elsewhere"));
  fs::rename(at("data.ts"), at("elsewhere/data.ts"));
  summary_["directory"] = at("elsewhere").string();
  const Outcome outcome = verify(summary_);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(repeated_run()["directory"], fs::canonical(folder_.path()).string());
}

TEST_F(UntrustedRun, AProgramThatTheUserNamesMayHaveSizesOfItsOwn) {
  train(kBuiltIn);
  fs::permissions(folder_.write("mine", "#!/bin/sh\necho \"$@\" >&2; exit 1\n"), fs::perms::owner_all);
  EXPECT_THAT(verify(with("/arguments", {"--rank-size", "8"}), "--program mine").err,
              HasSubstr("--layers 1 --rank-size=8 --steps 2"));
  EXPECT_THAT(verify(with("/arguments", {"--log", "marker"}), "--program mine").err,
              HasSubstr("\"--log\" is not a flag"));
}

TEST_F(UntrustedRun, ALinkInTheFolderIsNotWrittenThrough) {
  train(kBuiltIn);
  fs::create_symlink(folder_.write("notes", "mine"), at("theirs/report.html.partial"));
  EXPECT_THAT(run("lockstep report theirs").err, HasSubstr("link"));
  EXPECT_EQ(read_file(at("notes")).substr(0, 20), "mine");
}

// A flag that a trainer gains must also be listed in stored_flags.cpp, or its runs could not be verified.
TEST_F(UntrustedRun, EveryFlagOfEveryTrainerIsUnderstood) {
  train(kBuiltIn);
  json summary = summary_;
  const std::regex listed("\n  (--[a-z-]+)");
  for (const std::string trainer : {"train_lstm", "train_mlp", "train_conv", "train_attention"}) {
    const std::string help = run(trainer + " --help").out;
    for (auto flag = std::sregex_iterator(help.begin(), help.end(), listed); flag != std::sregex_iterator(); ++flag) {
      // A run stores the flags of its --config, and never that flag.
      if ((*flag)[1] != "--version" && (*flag)[1] != "--config")
        summary["arguments"].push_back((*flag)[1].str() + "=1");
    }
  }
  ASSERT_GT(summary["arguments"].size(), 200);
  summary["arguments"].push_back("--last");
  expect_refused(summary, "\"--last\" is not a flag");
}

}  // namespace
}  // namespace lockstep::testing
