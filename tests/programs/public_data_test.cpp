// Training on public data sets, which are not part of Lockstep. Configure with -DLOCKSTEP_DATA_DIR=FOLDER.
#include <fmt/format.h>

#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

// The parameter is the flags that choose the device and the precision.
class PublicData : public ProgramTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "--device cpu" && count_gpus().count == 0) GTEST_SKIP() << count_gpus().why_none;
  }

  // Trains on two ranks, and expects predict to reproduce the `score` on the test file's `count` samples.
  double score_of(const char* train, const char* test, const char* flags, const char* score, int count) const {
    const std::string folder = public_data_folder().string();
    const nlohmann::json validation =
        run_for_json(fmt::format("train_lstm {0} --train '{1}/{2}' --valid '{1}/{3}' --out run {4}", GetParam(), folder,
                                 train, test, flags),
                     2)["validation"];
    const nlohmann::json predicted = run_for_json(
        fmt::format("lockstep predict {} --model run --data '{}/{}' --out out.csv", GetParam(), folder, test));
    EXPECT_EQ(validation["count"], count);
    EXPECT_EQ(predicted["scored"], count);
    EXPECT_NEAR(predicted[score], validation[score], 0.01 * validation[score].get<double>());
    return validation[score];
  }
};

TEST_P(PublicData, JapaneseVowelsReaches95Percent) {
  EXPECT_GE(score_of("JapaneseVowels_TRAIN.ts", "JapaneseVowels_TEST.ts",
                     "--layers 1 --hidden 64 --batch 32 --epochs 30 --lr 0.003", "accuracy", 370),
            0.95);
}

TEST_P(PublicData, TurbofanLifeIsPredictedToFifteenAndAHalfCycles) {
  EXPECT_LE(score_of("turbofan_train.csv", "turbofan_test.csv",
                     "--id unit --time cycle --target rul --window 30 --pool last --layers 1 --hidden 32 --batch 256 "
                     "--epochs 5 --lr 0.003",
                     "rmse", 100),
            15.5);
}

constexpr const char* kSmallForecaster =
    "--unidirectional --pool last --layers 1 --hidden 32 --lr 0.003 --overwrite --out run";

TEST_P(PublicData, BeijingsAirIsForecastBetterThanNaivelyAndWithAnHonestInterval) {
  const std::string command = fmt::format(
      "train_lstm {} --train '{}/beijing_pm25.csv' --time year,month,day,hour --target pm2.5 --drop No --categorical "
      "cbwd "
      "--missing previous --window 48 --horizon 24 --valid-from 2014-01-01 --batch 256 --epochs 3 {}",
      GetParam(), public_data_folder().string(), kSmallForecaster);
  const nlohmann::json validation = run_for_json(command, 2)["validation"];
  EXPECT_EQ(validation["count"], 8737);
  EXPECT_NEAR(validation["naive_rmse"], 79.2, 0.05);
  EXPECT_LE(validation["rmse"], 67.5);
  EXPECT_LT(validation["by_lead"][0]["rmse"], validation["by_lead"][0]["naive_rmse"]);
  EXPECT_NEAR(run_for_json(command + " --quantiles 0.1,0.5,0.9", 2)["validation"]["coverage"], 0.8, 0.08);
}

TEST_P(PublicData, FourRiversTrainAsOneModelAsWellAsInPyTorch) {
  constexpr int kSeeds = 5;
  double rmse = 0;
  double nse = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const nlohmann::json validation = run_for_json(
        fmt::format("train_lstm {0} --train '{1}/camels/basins' --static '{1}/camels/camels_topo.txt' --time date "
                    "--target flow --window 90 --valid-from 2002-01-01 --batch 64 --epochs 15 --seed {2} {3}",
                    GetParam(), public_data_folder().string(), seed, kSmallForecaster))["validation"];
    EXPECT_EQ(validation["count"], 1460);
    EXPECT_EQ(validation["by_id"].size(), 4U);
    rmse += validation["rmse"].get<double>() / kSeeds;
    nse += validation["mean_nse"].get<double>() / kSeeds;
  }
  EXPECT_LE(rmse, 1.16);
  EXPECT_GE(nse, 0.60);
}

INSTANTIATE_TEST_SUITE_P(Cpu, PublicData, ::testing::Values("--device cpu"));
INSTANTIATE_TEST_SUITE_P(Gpu, PublicData, ::testing::Values("--device cuda", "--device cuda --precision fp16"));

}  // namespace
}  // namespace lockstep::testing
