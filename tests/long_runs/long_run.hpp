#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "engine/io/files.hpp"
#include "engine/run/checkpoint.hpp"
#include "tests/long_runs/job.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {

// Six steps an epoch, the last of them short, with everything that depends on the step turned on.
constexpr const char* kLstmOnFiles =
    "train_lstm --train train.ts --valid valid.ts --hidden 16 --layers 2 --dropout 0.2 --batch 8 --lr 0.01 --warmup 10 "
    "--optimizer adamw --clip 1 --threads 1 ";
constexpr const char* kForEver = " --steps 100000000";

// A folder with train.ts and valid.ts, in which runs are started, broken and resumed.
class LongRun : public ProgramTest {
 protected:
  LongRun() {
    folder_.write("train.ts", sorted_ts_text(45));
    folder_.write("valid.ts", sorted_ts_text(10));
  }

  // For SetUp.
  static void skip_without_hardware_for(const std::string& flags) {
    if (flags.find("--device cuda") != std::string::npos && count_gpus().count == 0)
      GTEST_SKIP() << count_gpus().why_none;
  }

  std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }
  std::string bytes(const std::string& name) const { return read_file(path(name)); }
  Index checkpoint_step() const { return read_checkpoint(path("run/checkpoint.safetensors")).position.step; }
  bool has_taken_a_step() const {
    return std::filesystem::exists(path("run/metrics.jsonl")) && !bytes("run/metrics.jsonl").empty();
  }

  // Leaves run/ as a kill does that comes just after the last checkpoint.
  void run_without_finishing(const std::string& command, int ranks = 0) const {
    run_for_json(command + " --out run", ranks);
    for (const char* name : {"run/summary.json", "run/model.safetensors"}) std::filesystem::remove(path(name));
  }

  // One field of every step.
  std::vector<double> metric(const std::string& run, const char* field) const {
    std::vector<double> values;
    std::istringstream lines(bytes(run + "/metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) values.push_back(nlohmann::json::parse(line).at(field));
    return values;
  }

  void expect_same_bits(const std::string& run, const std::string& reference) const {
    for (const char* name : {"/model.safetensors", "/checkpoint.safetensors"})
      EXPECT_TRUE(bytes(run + name) == bytes(reference + name)) << name;
    for (const char* field : {"step", "loss", "tokens"}) EXPECT_EQ(metric(run, field), metric(reference, field));
  }

  static void expect_one_message(const Outcome& outcome, int status, const std::string& pattern) {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, ::testing::ContainsRegex(pattern));
    EXPECT_THAT(outcome.err, ::testing::Not(::testing::ContainsRegex("train_[a-z]+: .*train_[a-z]+: |Signal: ")));
  }
};

// The parameter is the flags that choose the hardware. Its last word names the test.
class LongRunOn : public LongRun, public ::testing::WithParamInterface<std::string> {
 public:
  static std::string last_word(const ::testing::TestParamInfo<std::string>& info) {
    return info.param.substr(info.param.rfind(' ') + 1);
  }

 protected:
  void SetUp() override { skip_without_hardware_for(GetParam()); }
  static std::string lstm(const std::string& flags) { return kLstmOnFiles + GetParam() + " " + flags; }
};

}  // namespace lockstep::testing
