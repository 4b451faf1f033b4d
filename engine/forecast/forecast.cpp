#include "engine/forecast/forecast.hpp"

#include <algorithm>

namespace lockstep {
namespace {

constexpr int kUsualNodeSize = 8;
constexpr double kWorthwhile = 1.05;  // a speed-up

double pair_speedup(const LinkForecast& row) { return row.pair.speedup; }

std::string verdict_on_a_second_rank(const Forecast& forecast) {
  const LinkForecast& best = *std::ranges::max_element(forecast.links, {}, pair_speedup);
  const std::string opening = fmt::format("at batch {}, a second {}", std::max(forecast.workload.batch.value_or(2), 2),
                                          forecast.workload.on_gpu ? "GPU" : "CPU rank");
  if (forecast.links.size() == 1) {
    const std::string bound = best.link.name == "free"
                                  ? ""
                                  : fmt::format(", and {:.2f}x over a link that takes no time", forecast.free_speedup);
    return fmt::format("{} gives a speed-up of {:.2f}x over {}{}.", opening, pair_speedup(best),
                       best.link.description(), bound);
  }
  if (pair_speedup(best) < kWorthwhile) {
    return fmt::format("{} does not help this job as it is: its best speed-up is {:.2f}x, over {}.", opening,
                       pair_speedup(best), best.link.description());
  }
  const LinkForecast& slowest = *std::ranges::min_element(forecast.links, {}, [&](const LinkForecast& row) {
    return pair_speedup(row) < kWorthwhile ? 1e300 : row.link.gb_per_s;
  });
  return fmt::format(
      "{} helps over {} ({:.3g} GB/s) or a faster link. The speed-up is {:.2f}x there, and at most {:.2f}x.", opening,
      slowest.link.description(), slowest.link.gb_per_s, pair_speedup(slowest), pair_speedup(best));
}

// Figures from one GPU say what a smaller share takes only by assumption, so this verdict keeps the share.
std::string verdict_on_the_same_share(const Forecast& forecast) {
  const bool computes = forecast.workload.alone_ms > 0;
  const auto outcome = [&](const LinkForecast& row) {
    const ForecastPoint& point = row.weak.front();
    return fmt::format("{} over {}{}", step_text(point.projection), row.link.description(),
                       computes ? fmt::format(", for {:.2f}x the throughput", point.speedup) : "");
  };
  const auto [fastest, slowest] = std::ranges::minmax_element(
      forecast.links, {}, [](const LinkForecast& row) { return row.weak.front().projection.step_ms; });
  return fmt::format(fmt::runtime(computes ? "with that work on each of {} GPUs, a step takes {}{}."
                                           : "on {} GPUs, the exchange takes {}{}."),
                     fastest->weak.front().ranks, outcome(*fastest),
                     fastest == slowest ? "" : ", and " + outcome(*slowest));
}

// Of several links it takes the slowest over which another exchange is better and makes the ranks pay.
std::string verdict_on_exchanges(const Forecast& forecast) {
  if (forecast.workload.alone_ms == 0) return "";
  const bool several = forecast.links.size() > 1;
  const LinkForecast* chosen = nullptr;
  for (const LinkForecast& row : forecast.links) {
    const ForecastPoint& point = forecast.headline_of(row);
    const ExchangeChoice& best = point.projection.exchanges.best;
    if (best.changes.empty() || (several && point.speedup_with(best) < kWorthwhile)) continue;
    if (chosen == nullptr || row.link.gb_per_s < chosen->link.gb_per_s) chosen = &row;
  }
  if (chosen == nullptr) return several ? "" : " No other exchange does clearly better.";
  const ForecastPoint& point = forecast.headline_of(*chosen);
  const ExchangeChoices& choices = point.projection.exchanges;
  if (forecast.workload.of_pytorch) {
    return fmt::format(" With the comm hook bf16_compress_hook, which halves the bytes, the speed-up is {:.2f}x{}.",
                       point.speedup_with(choices.best), several ? " over " + chosen->link.description() : "");
  }
  return fmt::format(" With {} the speed-up is {:.2f}x{}. {}", choices.best.settings(),
                     point.speedup_with(choices.best), several ? " over " + chosen->link.description() : "",
                     exchange_advice(choices));
}

struct Forecaster {
  const Workload& workload;
  const ForecastPlan& plan;
  Link between_nodes = with_cards(plan.between_nodes.value_or(parse_link("ib200")));
  int node_size = plan.node_size.value_or(kUsualNodeSize);

  // Any other link leaves the cards to the network that it crosses.
  Link with_cards(const Link& link) const {
    const bool is_network = !link.is_measured() && (link.between_nodes || link.is_explicit);
    return is_network ? with_network_cards(link, plan.network_cards) : link;
  }

  bool has_nodes(const Link& link) const { return !link.is_explicit || plan.between_nodes || plan.node_size; }

  ExchangeModel exchange(const Link& link, int ranks) const {
    ExchangeModel model = workload.exchange;
    model.bucket_mib = plan.bucket_mib;
    model.overlap = plan.overlap;
    model.link = has_nodes(link) ? link_of_ring(link, between_nodes, ranks, node_size) : link;
    model.ranks = ranks;
    return model;
  }

  ForecastPoint point(const RehearsedShare& share, const Link& link, int ranks) const {
    const ExchangeModel model = exchange(link, ranks);
    const Projection projection = project(share, model);
    return {ranks, model.link, projection, ranks * share.work * workload.alone_ms / projection.step_ms};
  }

  LinkForecast over(const Link& given) const {
    const Link link = given.is_explicit && has_nodes(given) ? given : with_cards(given);
    LinkForecast row{.link = link, .pair = point(workload.pair, link, 2)};
    std::vector<RehearsedShare> shares = workload.larger;
    shares.insert(shares.end(), {workload.pair, workload.weak});
    for (const auto& [ranks, share] : workload.strong) {
      row.strong.push_back(point(share, link, ranks));
      shares.push_back(share);
    }
    for (const int ranks : plan.ranks) row.weak.push_back(point(workload.weak, link, ranks));
    if (workload.batch && workload.weak.account.passes_ms() > 0)
      row.break_even_batch = break_even_batch(shares, workload.weak.samples, workload.alone_ms, exchange(link, 2));
    if (workload.data_samples && row.break_even_batch > static_cast<double>(*workload.data_samples))
      row.break_even_batch.reset();
    return row;
  }

  std::vector<std::string> notes(const std::vector<LinkForecast>& rows) const {
    std::vector<std::string> notes = workload.notes;
    const auto any_link = [&](const auto& test) { return std::ranges::any_of(rows, test); };
    if (any_link([](const LinkForecast& row) { return row.link.assumes_no_peer_access(); })) {
      notes.emplace_back(
          "A plain PCIe name assumes no peer access: the GPUs reach each other only through the host's memory, as most "
          "consumer cards do. Add +p2p if yours can copy directly. Such machines differ severalfold, so measure yours "
          "with lockstep doctor.");
    }
    if (any_link([](const LinkForecast& row) { return row.weak.back().link.name != row.link.name; })) {
      notes.push_back(
          fmt::format("One machine holds {} ranks. With more, the gradients also cross the network ({}), and move at "
                      "the pace of the slower link.",
                      node_size, between_nodes.description()));
    }
    notes.emplace_back(
        "The forecast assumes a ring allreduce, and that no rank is late. On hundreds of ranks NCCL uses trees, which "
        "have less latency, and late ranks cost more.");
    return notes;
  }
};

}  // namespace

Forecast make_forecast(const Workload& workload, const ForecastPlan& plan) {
  const Forecaster forecaster{workload, plan};
  Forecast forecast{workload};
  for (const Link& link : plan.links) forecast.links.push_back(forecaster.over(link));
  forecast.free_speedup = forecaster.point(workload.pair, parse_link("free"), 2).speedup;
  forecast.verdict =
      "Modelled: " + (workload.rehearsed ? verdict_on_a_second_rank(forecast) : verdict_on_the_same_share(forecast)) +
      verdict_on_exchanges(forecast);
  forecast.notes = forecaster.notes(forecast.links);
  return forecast;
}

}  // namespace lockstep
