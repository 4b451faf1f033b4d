// A forecast of a job whose every run is known.
#include "engine/forecast/forecast.hpp"

#include <gtest/gtest.h>

#include <deque>

namespace lockstep::testing {
namespace {

// A sample takes 0.1 ms forward and 0.2 backward, through two layers of 4 MB. Backward loses a quarter of the transfer
// that it hides.
class KnownJob final : public ScalableJob {
 public:
  const RunRecord& run(int ranks, int batch, const std::optional<Link>& link) override {
    const double samples = 1.0 * std::min<Index>(batch, data_samples) / ranks;
    RankProfile rank{
        .layers = {{"first", 1'000'000, 0, 0.1 * samples}, {"last", 1'000'000, 0, 0.1 * samples, 0.1 * samples}},
        .work = {samples, samples}};
    rank.account[Part::forward] = 0.1 * samples;
    rank.account[Part::backward] = 0.2 * samples;
    rank.account[Part::optimizer] = 1;
    rank.account.step_ms = rank.account.compute_ms();
    if (link && link->name != "free") rank.hidden_exchange_ms = 2;
    rank.contention_ms = rank.hidden_exchange_ms / 4;
    RunRecord& run = runs_.emplace_back();
    run.setup.ranks = ranks;
    run.result.step_ms.mean = rank.account.step_ms;
    run.profile = {.device = DeviceKind::cuda,
                   .ranks = {rank},
                   .batch = batch,
                   .data_samples = data_samples,
                   .tokens = samples * ranks,
                   .exchange = {.powersgd_bytes = 8e4},
                   .buckets = {{8e6}}};
    if (link) run.profile.rehearsal = {ranks, *link};
    return run;
  }

  const RunRecord& rehearse_powersgd(int batch) override {
    run(2, batch, parse_link("free"));
    runs_.back().profile.ranks.front().exchange_arithmetic_ms = 0.5;
    return runs_.back();
  }

  LinkForecast over(const std::string& link) {
    const ForecastPlan plan{.ranks = {2}, .links = {parse_link(link)}};
    return make_forecast(rehearse_workload(*this, run(1, 100, {}), plan.ranks), plan).links.front();
  }

  Index data_samples = 1'000'000;

 private:
  std::deque<RunRecord> runs_;
};

TEST(Forecast, AddsTheContentionAndTheCompressionThatItsRehearsalsShowed) {
  const Projection pair = KnownJob().over("1GB/s").pair.projection;
  EXPECT_NEAR(pair.step_ms, 16 + 4 + 4.0 / 4, 1e-3) << "the first of the two buckets is hidden";
  EXPECT_NEAR(pair.least_step_ms, 16 + 4, 1e-3);
  EXPECT_EQ(pair.exchanges.best.name(), "powersgd");
  EXPECT_NEAR(pair.exchanges.best.step_ms, 16 + 0.5 + 0.04 + 0.04 / 4, 1e-3);
}

TEST(Forecast, NamesNoBreakEvenBatchThatTheDataCannotFill) {
  KnownJob job;
  EXPECT_GT(job.over("0.1GB/s").break_even_batch, 300);
  job.data_samples = 300;
  EXPECT_EQ(job.over("0.1GB/s").break_even_batch, std::nullopt);
}

}  // namespace
}  // namespace lockstep::testing
