#include "engine/forecast/forecast.hpp"

#include <algorithm>

#include "engine/io/plural.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

RehearsedShare share_of(const RunRecord& run) {
  const RankProfile& rank = run.profile.ranks.front();
  if (rank.account.compute_ms() == 0)
    throw InputError(fmt::format("a forecast needs the account, so it cannot have {} off", setting::kProfile));
  if (rank.account[Part::backward] == 0)
    throw InputError(
        fmt::format("the job ran no backward pass, so no link would matter; drop {}", setting::kForwardOnly));
  return {rank.work.samples, rank.account, rank.layers};
}

std::string verdict_of(const Forecast& forecast) {
  constexpr double kWorthwhile = 1.05;
  const auto speedup = [](const LinkForecast& row) { return row.pair.speedup; };
  const LinkForecast& best = *std::ranges::max_element(forecast.links, {}, speedup);
  const std::string opening =
      fmt::format("Modelled: at batch {}, a second {}", std::max(forecast.alone.profile.batch, 2),
                  forecast.alone.on_gpu() ? "GPU" : "CPU rank");
  if (forecast.links.size() == 1) {
    const std::string bound =
        best.link.name == "free" ? "" : fmt::format(", and {:.2f}x over a free link", forecast.free_speedup);
    return fmt::format("{} gives {:.2f}x over {}{}.", opening, speedup(best), best.link.name, bound);
  }
  if (speedup(best) < kWorthwhile)
    return fmt::format("{} does not pay: it gives at most {:.2f}x, over {}.", opening, speedup(best), best.link.name);
  const LinkForecast& slowest = *std::ranges::min_element(forecast.links, {}, [&](const LinkForecast& row) {
    return speedup(row) < kWorthwhile ? 1e300 : row.link.gb_per_s;
  });
  return fmt::format("{} pays from {} ({:g} GB/s) up, where it gives {:.2f}x, and gives at most {:.2f}x.", opening,
                     slowest.link.name, slowest.link.gb_per_s, speedup(slowest), speedup(best));
}

struct Forecaster {
  ScalableJob& job;
  const RunRecord& alone;
  const ForecastPlan& plan;
  int batch = filled_batch(alone);

  const RunRecord& rehearse(int ranks, int samples) const { return job.run(ranks, samples, "free"); }
  const RunRecord& pair() const { return rehearse(2, std::max(batch, 2)); }

  // The larger shares show where the device fills up, which the break-even batch depends on.
  std::vector<RehearsedShare> rehearse_shares(std::vector<std::string>& notes) const {
    constexpr double kLongestStepMs = 1000;
    std::vector<RehearsedShare> shares{share_of(pair()), share_of(rehearse(2, 2 * batch))};
    for (const int ranks : plan.ranks) {
      if (ranks <= batch) shares.push_back(share_of(rehearse(ranks, batch)));
    }
    if (plan.ranks.back() > batch)
      notes.push_back(fmt::format("At the same batch the sweep stops at {}, a sample each.", counted(batch, "rank")));
    try {
      for (const int times : {4, 16}) {
        if (times * alone.step_ms() > kLongestStepMs) break;
        const RunRecord& run = rehearse(2, 2 * times * batch);
        shares.push_back(share_of(run));
        if (filled_batch(run) < run.profile.batch) break;
      }
    } catch (const std::runtime_error&) {
      notes.emplace_back("A much larger share could not be run here, so a break-even batch may not fit in memory.");
    }
    return shares;
  }

  ExchangeModel exchange(const Link& link, int ranks) const {
    return {.link = link_of_ring(link, plan.between_nodes, ranks, plan.node_size),
            .ranks = ranks,
            .type = alone.profile.gradient_type,
            .bucket_mib = plan.bucket_mib,
            .overlap = plan.overlap};
  }

  // Each of the `ranks` has a share like the rehearsal's.
  ForecastPoint point(const RunRecord& rehearsal, const Link& link, int ranks) const {
    const ExchangeModel model = exchange(link, ranks);
    const Projection projection = project(share_of(rehearsal), model);
    const double tokens = rehearsal.profile.tokens * ranks / rehearsal.setup.ranks;
    return {ranks, model.link, projection, tokens / alone.profile.tokens * alone.step_ms() / projection.step_ms};
  }

  LinkForecast over(const Link& link, const std::vector<RehearsedShare>& shares) const {
    LinkForecast row{.link = link, .pair = point(pair(), link, 2)};
    for (const int ranks : plan.ranks) {
      if (ranks <= batch) row.strong.push_back(point(rehearse(ranks, batch), link, ranks));
      row.weak.push_back(point(rehearse(2, 2 * batch), link, ranks));
    }
    row.break_even_batch =
        break_even_batch(shares, alone.profile.ranks.front().work.samples, alone.step_ms(), exchange(link, 2));
    return row;
  }
};

}  // namespace

Forecast make_forecast(ScalableJob& job, const RunRecord& alone, const ForecastPlan& plan) {
  const Forecaster forecaster{job, alone, plan};
  Forecast forecast{alone};
  const std::vector<RehearsedShare> shares = forecaster.rehearse_shares(forecast.notes);
  for (const Link& link : plan.links) forecast.links.push_back(forecaster.over(link, shares));
  forecast.free_speedup = forecaster.point(forecaster.pair(), parse_link("free"), 2).speedup;
  forecast.verdict = verdict_of(forecast);
  if (plan.ranks.back() > plan.node_size && !std::ranges::all_of(plan.links, &Link::between_nodes)) {
    forecast.notes.push_back(
        fmt::format("A node holds {} ranks. More also cross {}, and the ring moves at the pace of the slower link.",
                    plan.node_size, plan.between_nodes.name));
  }
  forecast.notes.emplace_back(
      "The model has one ring and no late rank. On hundreds of ranks NCCL's trees beat a ring's latency, and "
      "stragglers cost more.");
  if (!alone.on_gpu())
    forecast.notes.emplace_back(
        "The ranks rehearsed are CPU ranks. A GPU computes far faster, so the same link hides less.");
  return forecast;
}

}  // namespace lockstep
