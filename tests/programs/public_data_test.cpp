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

INSTANTIATE_TEST_SUITE_P(Cpu, PublicData, ::testing::Values("--device cpu"));
INSTANTIATE_TEST_SUITE_P(Gpu, PublicData, ::testing::Values("--device cuda", "--device cuda --precision fp16"));

}  // namespace
}  // namespace lockstep::testing
