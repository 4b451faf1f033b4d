#include <gmock/gmock.h>

#include "comm/link/link.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using DoctorProgram = ProgramTest;
using GpuDoctorProgram = ProgramTest;

TEST_F(DoctorProgram, MeasuresALinkThatCanBeRehearsed) {
  const nlohmann::json report = run_for_json("lockstep doctor --device cpu", 2);
  ASSERT_EQ(report["ranks"].size(), 2U);
  EXPECT_GT(report["ranks"][1]["cpu"]["clock_ghz"], 0);
  EXPECT_THAT(report.dump(), ::testing::HasSubstr("\"--device cpu was given\""));
  const nlohmann::json& allreduce = report["allreduce"];
  const double measured_ms = allreduce["bytes_ms"];
  EXPECT_NEAR(parse_link(allreduce["link"]).allreduce_ms(allreduce["bytes"], 2), measured_ms, 0.01 * measured_ms);
  EXPECT_EQ(allreduce["curve"].back()["ms"], measured_ms);
  ASSERT_EQ(report["transports"].size(), 2U);
  EXPECT_EQ(report["transports"][0], allreduce);
  EXPECT_EQ(report["transports"][1]["transport"], "host");
  EXPECT_GT(report["transports"][1]["curve"][1]["ms"], 0);
  EXPECT_EQ(run_for_json("lockstep doctor --device cpu --comm host", 2)["transports"].size(), 1U);
}

TEST_F(DoctorProgram, RunsAloneAndRefusesBadFlags) {
  const Outcome alone = run("lockstep doctor --device cpu");
  EXPECT_EQ(alone.status, 0);
  EXPECT_THAT(alone.out, ::testing::HasSubstr("mpirun -np 2 lockstep doctor"));
  EXPECT_EQ(run("lockstep doctor --device cpu --comm nccl").status, 2);
}

TEST_F(DoctorProgram, ReadsNcclsSettingsFromTheEnvironmentAndItsFile) {
  folder_.write("nccl.conf", "NCCL_MIN_NCHANNELS=32\nNCCL_MAX_CTAS=8\n");
  const Outcome outcome =
      shell("env NCCL_CONF_FILE=nccl.conf NCCL_MAX_CTAS=4 " + program("lockstep doctor --device cpu --json"));
  EXPECT_THAT(nlohmann::json::parse(outcome.out)["ranks"][0]["nccl_footprint"],
              ::testing::IsSupersetOf({"NCCL_MIN_NCHANNELS=32", "NCCL_MAX_CTAS=4"}));
}

TEST_F(GpuDoctorProgram, MeasuresEachGpuOnce) {
  const auto gpus = static_cast<std::size_t>(count_gpus().count);
  if (gpus == 0) GTEST_SKIP() << "no GPU";
  const nlohmann::json ranks = run_for_json("lockstep doctor", 2)["ranks"];
  ASSERT_EQ(ranks[0]["gpus"].size(), gpus);
  EXPECT_EQ(ranks[0]["peers"].size(), gpus * (gpus - 1) / 2);
  EXPECT_TRUE(ranks[1]["gpus"].empty());
  const nlohmann::json& gpu = ranks[0]["gpus"][0];
  EXPECT_EQ(gpu["failure"], "");
  EXPECT_EQ(gpu["card"]["identity"], ranks[0]["own_gpu"]);
  EXPECT_GT(gpu["pinned"]["to_gpu"], 0);
  EXPECT_GT(gpu["round_trip_us"], 0);
  EXPECT_GT(gpu["under_load"]["clock_mhz"], 0);
}

}  // namespace
}  // namespace lockstep::testing
