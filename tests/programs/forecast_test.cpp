// lockstep forecast from one GPU's figures, and links from files.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

class Forecasting : public ProgramTest {
 protected:
  json link_of(const std::string& flags) const { return run_for_json("lockstep forecast " + flags)["links"][0]; }
  json allreduce(const std::string& mib, const std::string& flags) const {
    return link_of("--forward-ms 0 --backward-ms 0 --optimizer-ms 0 --gradient-mib " + mib + " --bucket-mib " + mib +
                   " " + flags)["weak"][0];
  }
};

TEST_F(Forecasting, WithNoComputeTheStepIsOneAllreduceByTheFormula) {
  const json point = allreduce("64", "--ranks 32 --link 100GB/s,10us");
  EXPECT_NEAR(point["step_ms"], 62 * (0.01 + 2 * 1048576 / 100e6), 1e-9);
  EXPECT_EQ(point["step_ms_range"], json({point["step_ms"], point["step_ms"]}));
  EXPECT_NEAR(allreduce("0.001", "--ranks 2 --link 100GB/s,10us")["step_ms"], 0.02, 1e-4);
  EXPECT_EQ(allreduce("64", "--ranks 32 --link 100GB/s,10us --between 1GB/s,10us")["link"], "1GB/s,10us");
  EXPECT_FALSE(std::filesystem::exists(folder_.path() / "runs"));
}

// Ten buckets take 2 ms each, and are ready 4 ms apart.
TEST_F(Forecasting, BackwardHidesAllButTheLastBucket) {
  const std::string job =
      "--forward-ms 20 --backward-ms 40 --optimizer-ms 5 --gradient-mib 20 --bucket-mib 2 --ranks 2 --link "
      "1.048576GB/s ";
  const json link = link_of(job + "--batch 32 --out answer");
  EXPECT_NEAR(link["weak"][0]["step_ms"], 67, 1e-9);
  EXPECT_NEAR(link["weak"][0]["speedup"], 2 * 65.0 / 67, 1e-9);
  EXPECT_NEAR(link["weak"][0]["step_ms_range"][1], 67 + 9, 1e-9) << "the hidden 18 ms may slow backward";
  EXPECT_NEAR(link["strong"][0]["step_ms"], 37, 1e-9);
  EXPECT_EQ(link["break_even_batch"], 14) << "7 samples save 13.1 ms and expose 12.1; 6 save 11.25 and expose 13.25";
  EXPECT_THAT(read_file(folder_.path() / "answer/report.html"), HasSubstr("67.0 ms"));
  EXPECT_NEAR(link_of(job + "--no-overlap")["weak"][0]["step_ms"], 85, 1e-9);
  EXPECT_NEAR(link_of(job + "--no-overlap --grad-precision bf16")["weak"][0]["step_ms"], 75, 1e-9);
}

TEST_F(Forecasting, TheExchangeThatItAdvisesSuitsTheLink) {
  const std::string job = "--forward-ms 20 --backward-ms 40 --optimizer-ms 1 --gradient-mib 400 --ranks 2 --link ";
  EXPECT_EQ(link_of(job + "nvlink")["weak"][0]["best_exchange"]["flags"], json::array());
  EXPECT_EQ(link_of(job + "8GB/s")["weak"][0]["best_exchange"]["flags"], json({"--exchange", "sharded"}))
      << "the weights come back in bf16, and three quarters of the 52 ms hide behind backward";
  EXPECT_EQ(link_of(job + "8GB/s --precision fp32")["weak"][0]["best_exchange"]["flags"],
            json({"--grad-precision", "bf16"}));
  const json forecast = run_for_json("lockstep forecast " + job + "eth10");
  EXPECT_EQ(forecast["links"][0]["weak"][0]["best_exchange"]["flags"], json({"--exchange", "powersgd"}));
  EXPECT_THAT(forecast["verdict"].get<std::string>(),
              ::testing::AllOf(HasSubstr("With --exchange powersgd"), HasSubstr("changes the result")));
}

// Four A40s, as published in github.com/kopernik278/nccl-network-benchmark. Summing all gradients took 48.6 ms.
TEST_F(Forecasting, ItIsWithinEightPercentOfPublishedDdpSteps) {
  for (const auto& [mib, real_ms] : {std::pair{"4", 151.6}, {"25", 152.4}, {"64", 157.1}}) {
    const json point = link_of(std::string("--forward-ms 46.6 --backward-ms 87.4 --optimizer-ms 7.2 --gradient-mib "
                                           "315.1 --ranks 4 --link 10.2GB/s --bucket-mib ") +
                               mib)["weak"][0];
    EXPECT_NEAR(point["step_ms"], real_ms, 0.08 * real_ms);
    EXPECT_LT(point["step_ms_range"][0], real_ms);
    EXPECT_GT(point["step_ms_range"][1], real_ms);
  }
}

TEST_F(Forecasting, NetworkCardsCountForTheLinkOrForTheOneBetweenNodes) {
  for (const std::string link : {"--link eth10", "--link nvlink --between eth10"}) {
    const double one_ms = allreduce("4096", "--ranks 16 " + link)["step_ms"];
    EXPECT_NEAR(allreduce("4096", "--ranks 16 --nics 4 " + link)["step_ms"], one_ms / 4, one_ms / 1000) << link;
  }
  const std::string job = "train_mlp --device cpu --steps 2 --rehearse 4 --nics 4 --link ";
  EXPECT_EQ(run_for_json(job + "eth10")["link"]["gb_per_s"], 4.4);
  EXPECT_THAT(run(job + "nvlink").err, HasSubstr("--nics counts network cards"));
}

TEST_F(Forecasting, ItReadsWhatTheDoctorPrints) {
  const json report = run_for_json("lockstep doctor --device cpu", 2);
  folder_.write("doctor.json", report.dump(2));
  const double mib = report["allreduce"]["bytes"].get<double>() / 1048576;
  EXPECT_NEAR(allreduce(std::to_string(mib), "--ranks 2 --link doctor.json")["step_ms"],
              report["allreduce"]["bytes_ms"], 1e-6);

  const std::string text = run("lockstep doctor --device cpu", 2).out;
  folder_.write("doctor.txt", text);
  const json link = link_of("--forward-ms 1 --backward-ms 1 --gradient-mib 1 --link doctor.txt");
  EXPECT_THAT(text, HasSubstr(fmt::format("--link {:.3g}GB/s", link["gb_per_s"].get<double>())));
}

TEST_F(Forecasting, BadFiguresAreRejected) {
  const std::string figures = "--forward-ms 1 --backward-ms 2 --gradient-mib 3 ";
  for (const auto& [flags, cause] : {std::pair<std::string, std::string>{"--forward-ms 1", "also needs --backward-ms"},
                                     {figures + "--gradient-mib 0", "--gradient-mib must be"},
                                     {figures + "--forward-ms nan", "--forward-ms must be"},
                                     {figures + "train_mlp", "runs nothing"},
                                     {figures + "--hidden 8", "unknown argument --hidden"},
                                     {figures + "--link measured", "needs a job"}}) {
    const Outcome outcome = run("lockstep forecast " + flags);
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace lockstep::testing
