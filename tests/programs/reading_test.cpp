// What a run remembers of how its files were read.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

class RememberedReading : public ProgramTest {
 protected:
  std::string predictions(const std::string& data) const {
    run_for_json("lockstep predict --device cpu --model run --out out.csv --data " + data);
    return read_file(folder_.path() / "out.csv");
  }
};

TEST_F(RememberedReading, PredictNeedsNoFlagForFilesWithAStaticTableAndCodes) {
  const auto write_site = [&](const std::string& name, const std::string& gap, const std::string& suffix) {
    std::string text = "date,rain,gate,flow\n";
    for (int day = 1; day <= 9; ++day)
      text +=
          fmt::format("0{}/02/03,{},{}{},{}\n", day, day == 5 ? gap : std::to_string(day % 4), day % 2, suffix, day);
    folder_.write(name, text);
  };
  for (const char* folder : {"sites", "clean"}) std::filesystem::create_directory(folder_.path() / folder);
  for (const char* site : {"01", "02", "03"}) {
    write_site(fmt::format("sites/{}.csv", site), "-999", "");
    write_site(fmt::format("clean/{}.csv", site), "0", ".0");  // as on the day before
  }
  const std::filesystem::path areas = folder_.write("areas.csv", "site;area\n01;2,5\n02;7\n03;4\n");
  const Outcome trained = run(
      "train_lstm --device cpu --train sites/01.csv sites/02.csv --train sites/03.csv --time date --dates dmy --target "
      "flow "
      "--static areas.csv --categorical gate --missing-value -999 --missing previous --window 3 --pool last --hidden 4 "
      "--steps 3 --out run");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.out, HasSubstr("3 sequences of 9 steps, 21 windows of 3"));
  EXPECT_THAT(trained.out, HasSubstr("rain, gate=0, gate=1, area"));

  const Outcome overwriting = run("lockstep predict --device cpu --model run --data sites --out sites/02.csv");
  EXPECT_EQ(overwriting.status, 2);
  EXPECT_THAT(overwriting.err, HasSubstr("a folder that this run reads"));

  std::filesystem::remove(areas);
  const std::string expected = predictions("sites");
  EXPECT_EQ(std::ranges::count(expected, '\n'), 22);
  EXPECT_THAT(expected, HasSubstr("\n03,"));
  EXPECT_EQ(predictions("clean/01.csv clean/02.csv clean/03.csv"), expected);
}

TEST_F(RememberedReading, ARowStaysASequence) {
  folder_.write("rows.csv", "a,b,c,kind\n1,2,3,up\n3,2,,down\n2,3,4,up\n");
  run_for_json(
      "train_lstm --device cpu --train rows.csv --target kind --layout row-per-sequence --hidden 4 --steps 3 --out "
      "run");
  folder_.write("new.csv", "a,b,c\n4,5,6\n6,5,4\n");
  EXPECT_EQ(std::ranges::count(predictions("new.csv"), '\n'), 3);
}

}  // namespace
}  // namespace lockstep::testing
