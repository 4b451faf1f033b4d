// Training on public data sets, which are not part of Lockstep. Configure with -DLOCKSTEP_DATA_DIR=FOLDER.
#include <fmt/format.h>

#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

class PublicData : public ProgramTest, public ::testing::WithParamInterface<DeviceKind> {};

TEST_P(PublicData, JapaneseVowelsReaches95Percent) {
  if (GetParam() == DeviceKind::cuda && count_gpus().count == 0) GTEST_SKIP() << count_gpus().why_none;
  const nlohmann::json summary = run_for_json(
      fmt::format("train_lstm --device {1} --train '{0}/JapaneseVowels_TRAIN.ts' "
                  "--valid '{0}/JapaneseVowels_TEST.ts' --layers 1 --hidden 64 --batch 32 --epochs 30 --lr 0.003",
                  public_data_folder().string(), name_of(GetParam())),
      2);
  EXPECT_EQ(summary["validation"]["count"], 370);
  EXPECT_GE(summary["validation"]["accuracy"], 0.95);
}

INSTANTIATE_TEST_SUITE_P(Cpu, PublicData, ::testing::Values(DeviceKind::cpu));
INSTANTIATE_TEST_SUITE_P(Gpu, PublicData, ::testing::Values(DeviceKind::cuda));

}  // namespace
}  // namespace lockstep::testing
