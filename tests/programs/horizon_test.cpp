// Forecasts of a table's values, with the programs.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <sstream>

#include "engine/io/files.hpp"
#include "tests/support/program.hpp"
#include "tests/support/weights.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Record = std::map<std::string, std::string>;

constexpr int kDays = 60;        // from 1 January 2024
constexpr int kFirstValid = 45;  // 15 February
constexpr int kHorizon = 3;

struct Day {
  double heat = 0;
  std::string sky;
  int offer = 0;
  std::optional<double> sales;
};
using Change = std::function<void(int day, Day& values)>;

std::string date_of(int day) {
  return day < 31   ? fmt::format("2024-01-{:02}", day + 1)
         : day < 60 ? fmt::format("2024-02-{:02}", day - 30)
                    : fmt::format("2024-03-{:02}", day - 59);
}

// Two shops sell by the day of the week, and more on the days of an offer. The offers go on past the last sales.
std::string shops(const Change& change = nullptr, int days_ahead = kHorizon) {
  std::string text = "shop,date,heat,sky,offer,sales\n";
  for (int day = 0; day < kDays + days_ahead; ++day) {
    for (const int shop : {1, 2}) {
      const int offer = (day * day + shop) % 5 < 2 ? 1 : 0;
      Day values{std::sin(day * 0.3), day % 3 == 0 ? "rain" : "sun", offer, 50.0 * shop + 4 * (day % 7) + 20 * offer};
      if (day % 11 == 4 + shop) values.sales.reset();
      if (change) change(day, values);
      text += day >= kDays ? fmt::format("s{},{},,,{},\n", shop, date_of(day), values.offer)
                           : fmt::format("s{},{},{:.3f},{},{},{}\n", shop, date_of(day), values.heat, values.sky,
                                         values.offer, values.sales ? fmt::format("{}", *values.sales) : "");
    }
  }
  return text;
}

// The parameter chooses the device.
class Horizon : public ProgramTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "cpu" && count_gpus().count == 0) GTEST_SKIP() << count_gpus().why_none;
    folder_.write("shops.csv", shops());
  }

  static std::string train(const std::string& flags, const std::string& file = "shops.csv") {
    return fmt::format(
        "train_lstm --device {} --precision fp32 --train {} --id shop --time date --target sales --known offer "
        "--categorical sky --calendar --missing previous --window 7 --horizon {} --valid-from {} --layers 1 --hidden "
        "16 "
        "--batch 16 --lr 0.02 {}",
        GetParam(), file, kHorizon, date_of(kFirstValid), flags);
  }
  static std::string predict(const std::string& file, const std::string& flags = "") {
    return fmt::format("lockstep predict --device {} --precision fp32 --model run --data {} --out out.csv {}",
                       GetParam(), file, flags);
  }

  std::vector<Record> predictions() const {
    std::istringstream text(read_file(folder_.path() / "out.csv"));
    std::vector<std::string> names;
    std::vector<Record> records;
    for (std::string line; std::getline(text, line);) {
      std::istringstream cells(line + ",");
      std::vector<std::string> row;
      for (std::string cell; std::getline(cells, cell, ',');) row.push_back(cell);
      if (names.empty()) {
        names = row;
        continue;
      }
      Record& record = records.emplace_back();
      for (std::size_t col = 0; col < names.size(); ++col) record[names[col]] = row.at(col);
    }
    return records;
  }
  std::string model_in(const std::string& run) const { return read_file(folder_.path() / run / "model.safetensors"); }
  Weights weights_in(const std::string& run) const {
    Weights weights = read_safetensors(folder_.path() / run / "model.safetensors").tensors;
    std::erase_if(weights, [](const auto& tensor) { return tensor.first.starts_with("data."); });
    return weights;
  }
};

TEST_P(Horizon, BeatsTheNaiveForecastAndScoresWhatABacktestWrites) {
  const nlohmann::json validation = run_for_json(train("--epochs 40 --quantiles 0.1,0.9 --out run"), 2)["validation"];
  EXPECT_EQ(validation["count"], 2 * (kDays - kFirstValid - kHorizon + 1));
  EXPECT_LT(validation["rmse"], 0.5 * validation["naive_rmse"].get<double>());

  run_for_json(predict("shops.csv", "--backtest"));
  std::map<std::string, std::string> last_known;  // by shop and day
  for (const Record& row : predictions()) {
    if (row.at("lead") == "1" && !row.at("target").empty())
      last_known[row.at("id") + row.at("time")] = row.at("target");
  }
  std::map<std::string, std::vector<double>> squares;
  for (const Record& row : predictions()) {
    EXPECT_LE(std::stod(row.at("quantile_0.1")), std::stod(row.at("prediction")));
    EXPECT_GE(std::stod(row.at("quantile_0.9")), std::stod(row.at("prediction")));
    if (row.at("origin") < date_of(kFirstValid - 1) || row.at("target").empty()) continue;
    const double truth = std::stod(row.at("target"));
    for (const std::string& group : {std::string("all"), row.at("id"), row.at("lead")})
      squares[group].push_back(std::pow(std::stod(row.at("prediction")) - truth, 2));
    const std::string naive = std::prev(last_known.upper_bound(row.at("id") + row.at("origin")))->second;
    squares["naive"].push_back(std::pow(std::stod(naive) - truth, 2));
    squares["covered"].push_back(
        std::stod(row.at("quantile_0.1")) <= truth && truth <= std::stod(row.at("quantile_0.9")) ? 1 : 0);
  }
  const auto mean = [&](const std::string& group) {
    const std::vector<double>& terms = squares.at(group);
    return std::accumulate(terms.begin(), terms.end(), 0.0) / static_cast<double>(terms.size());
  };
  EXPECT_NEAR(validation["rmse"], std::sqrt(mean("all")), 1e-3);
  EXPECT_NEAR(validation["naive_rmse"], std::sqrt(mean("naive")), 1e-3);
  EXPECT_NEAR(validation["coverage"], mean("covered"), 1e-9);
  EXPECT_EQ(validation["by_lead"][2]["lead"], 3);
  EXPECT_NEAR(validation["by_lead"][2]["rmse"], std::sqrt(mean("3")), 1e-3);
  EXPECT_EQ(validation["by_id"][1]["id"], "s2");
  EXPECT_NEAR(validation["by_id"][1]["rmse"], std::sqrt(mean("s2")), 1e-3);
}

TEST_P(Horizon, PredictDatesTheRowsPastTheLastObservation) {
  run_for_json(train("--steps 2 --out run"));
  run_for_json(predict("shops.csv"));
  std::vector<std::string> rows;
  for (const Record& row : predictions()) rows.push_back(row.at("id") + " " + row.at("lead") + " " + row.at("time"));
  EXPECT_THAT(rows, ElementsAre("s1 1 2024-03-01", "s1 2 2024-03-02", "s1 3 2024-03-03", "s2 1 2024-03-01",
                                "s2 2 2024-03-02", "s2 3 2024-03-03"));

  folder_.write("short.csv", shops(nullptr, 1));
  const Outcome without_offers = run(predict("short.csv"));
  EXPECT_EQ(without_offers.status, 2);
  EXPECT_THAT(without_offers.err, HasSubstr("add the next 3 rows"));
}

TEST_P(Horizon, ALoneColumnOfMonthsIsForecastPastItsEnd) {
  std::string text = "month,riders\n";
  for (int month = 0; month < 23; ++month)
    text += fmt::format("{}-{:02},{}\n", 2022 + month / 12, month % 12 + 1, 100 + 5 * month);
  folder_.write("riders.csv", text);
  run_for_json(
      fmt::format("train_lstm --device {} --train riders.csv --time month --target riders --horizon 2 "
                  "--hidden 4 --layers 1 --epochs 150 --lr 0.02 --out run",
                  GetParam()));
  run_for_json(predict("riders.csv"));
  const std::vector<Record> rows = predictions();
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[1].at("time"), "2024-01-01");
  EXPECT_NEAR(std::stod(rows[0].at("prediction")), 215, 1);
  EXPECT_NEAR(std::stod(rows[1].at("prediction")), 220, 1);
}

// The model is bidirectional, and there are values to fill in: either could let the future through.
TEST_P(Horizon, WhatComesAfterAnOriginDoesNotChangeItsForecastUnlessItIsKnownInAdvance) {
  constexpr int kOrigin = 27;  // shop 1 has no sales on it
  run_for_json(train("--steps 10 --out run"));
  const auto forecasts = [&](const Change& change) {
    folder_.write("changed.csv", shops(change));
    run_for_json(predict("changed.csv", "--backtest"));
    std::map<bool, std::vector<std::string>> by_whether_later;
    for (const Record& row : predictions())
      by_whether_later[row.at("origin") > date_of(kOrigin)].push_back(row.at("prediction"));
    return by_whether_later;
  };
  const auto original = forecasts(nullptr);
  const auto changed = forecasts([](int day, Day& values) {
    if (day > kOrigin) values = {values.heat + 9, "hail", values.offer, 1000.0 - day};
  });
  EXPECT_EQ(changed.at(false), original.at(false));
  EXPECT_NE(changed.at(true), original.at(true));
  const auto other_offer = forecasts([](int day, Day& values) { values.offer += day == kOrigin + kHorizon ? 1 : 0; });
  EXPECT_NE(other_offer.at(false), original.at(false));
}

TEST_P(Horizon, ValuesFromTheSplitOnDoNotChangeTheModel) {
  for (const std::string loss : {"mse", "nse"}) {
    const auto model_with_changes_from = [&](int first) {
      folder_.write("changed.csv", shops([first](int day, Day& values) {
                      if (day >= first) values = {values.heat + 9, "hail", 7, 1000.0 - day};
                    }));
      run_for_json(train("--epochs 2 --overwrite --out run --loss " + loss, "changed.csv"));
      return model_in("run");
    };
    const std::string original = model_with_changes_from(2 * kDays);
    EXPECT_TRUE(model_with_changes_from(kFirstValid) == original) << loss;
    EXPECT_FALSE(model_with_changes_from(kFirstValid - 1) == original) << loss;
  }
}

// The ranks have different numbers of missing targets. SGD would show a wrong count, which Adam would scale away.
TEST_P(Horizon, OneRankAndThreeGiveTheSameModel) {
  for (const std::string loss : {"--loss huber", "--quantiles 0.2,0.8 --accumulate 2"}) {
    const std::string flags = loss + " --optimizer sgd --overwrite ";
    run_for_json(train(flags + "--steps 1 --out start"));
    const nlohmann::json one = run_for_json(train(flags + "--steps 150 --out one"));
    const nlohmann::json three = run_for_json(train(flags + "--steps 150 --out three"), 3);
    EXPECT_LT(update_error(weights_in("start"), weights_in("one"), weights_in("three")), kSgdMatch) << loss;
    for (const char* score : {"loss", "rmse", "naive_rmse"})
      EXPECT_NEAR(one["validation"][score], three["validation"][score], 1e-3) << loss << ", " << score;
  }
}

TEST_P(Horizon, ResumesWithTheSameBitsButNotWithOtherRules) {
  run_for_json(train("--loss nse --steps 12 --out whole"), 2);
  run_for_json(train("--loss nse --steps 7 --out parts"), 2);
  const Outcome other = run(train("--loss mae --steps 12 --out parts --resume"));
  EXPECT_EQ(other.status, 2);
  EXPECT_THAT(other.err, HasSubstr("--loss"));
  run_for_json(train("--loss nse --steps 12 --out parts --resume"), 2);
  EXPECT_TRUE(model_in("parts") == model_in("whole"));
}

TEST_P(Horizon, AnInputThatWasConstantInTrainingCannotShiftAPrediction) {
  const auto tank = [](int valve) {
    std::string text = "t,level,valve,loss\n";
    for (int t = 0; t < 12; ++t) text += fmt::format("{},{},{},{}\n", t, t % 5, valve, 2 * t);
    return text;
  };
  folder_.write("shut.csv", tank(3));
  folder_.write("open.csv", tank(40));
  run_for_json(fmt::format(
      "train_lstm --device {} --train shut.csv --time t --target loss --window 4 --hidden 4 --steps 3 --out run",
      GetParam()));
  EXPECT_THAT(run_for_json(predict("shut.csv"))["notes"].dump(), Not(HasSubstr("valve")));
  const std::vector<Record> shut = predictions();
  EXPECT_THAT(run_for_json(predict("open.csv"))["notes"].dump(), HasSubstr("valve"));
  EXPECT_EQ(predictions(), shut);
}

TEST_P(Horizon, AModelThatSeesLaterStepsGetsAWarning) {
  const auto notes = [&](const std::string& flags) {
    return run_for_json(
               fmt::format("train_lstm --device {} --train shops.csv --id shop --time date --target sales --drop sky "
                           "--missing drop --hidden 4 --steps 2 --overwrite --out run {}",
                           GetParam(), flags))["notes"]
        .dump();
  };
  EXPECT_THAT(notes(""), HasSubstr("sees the later steps"));
  EXPECT_THAT(notes("--unidirectional"), Not(HasSubstr("sees the later steps")));
}

TEST_P(Horizon, FlagsThatCannotWorkNameTheCause) {
  for (const auto& [flags, cause] : {std::pair{"--static a.csv --static b.csv", "--static takes one table"},
                                     {"--pool none", "--pool must be last or mean"},
                                     {"--holdout 0.2", "keep one"},
                                     {"--quantiles 0.1,0.9 --loss mae", "leave --loss out"},
                                     {"--quantiles 10,90", "--quantiles"},
                                     {"--window 50", "lower --window or --horizon"}}) {
    const Outcome outcome = run(train(flags));
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST_P(Horizon, AStoredModelOfFormat2ForecastsAsItDid) {
  std::filesystem::copy(fixture("forecast-2"), folder_.path() / "run");
  std::filesystem::copy(fixture("forecast-2/forecast.csv"), folder_.path() / "out.csv");
  const std::vector<Record> then = predictions();
  run_for_json(predict("run/shops.csv"));
  const std::vector<Record> now = predictions();
  ASSERT_EQ(now.size(), 4U);
  for (std::size_t row = 0; row < now.size(); ++row) {
    for (const char* text : {"id", "time", "lead"}) EXPECT_EQ(now[row].at(text), then.at(row).at(text));
    for (const char* number : {"prediction", "quantile_0.1", "quantile_0.9"})
      EXPECT_NEAR(std::stod(now[row].at(number)), std::stod(then.at(row).at(number)), 1e-3);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Horizon, ::testing::Values("cpu"));
INSTANTIATE_TEST_SUITE_P(Gpu, Horizon, ::testing::Values("cuda"));

}  // namespace
}  // namespace lockstep::testing
