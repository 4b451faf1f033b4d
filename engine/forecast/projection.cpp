#include "engine/forecast/projection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnosis/break_even.hpp"

namespace lockstep {
namespace {

// A GPU that waits for its host can spend that time on the exchange.
double step_with(const Account& account, double exposed_ms) {
  return account.step_ms + std::max(0.0, exposed_ms - account[Part::launch]);
}

double step_ms_at(const std::vector<RehearsedShare>& shares, double samples) {
  const RehearsedShare& first = shares.front();
  if (shares.size() == 1) return first.account.step_ms * samples / first.samples;
  const auto above = std::find_if(shares.begin() + 1, shares.end() - 1,
                                  [&](const RehearsedShare& share) { return share.samples >= samples; });
  const RehearsedShare& below = *(above - 1);
  const double slope =
      std::max(0.0, (above->account.step_ms - below.account.step_ms) / (above->samples - below.samples));
  return std::max(below.account.step_ms + slope * (samples - below.samples),
                  first.account.step_ms * std::min(1.0, samples / first.samples));
}

}  // namespace

Projection project(const RehearsedShare& share, ExchangeModel exchange) {
  exchange.layers = share.layers;
  const double exposed_ms = exchange.exposed_ms();
  exchange.bucket_mib = exchange.best_bucket_mib();
  return {step_with(share.account, exposed_ms), exposed_ms, exchange.bucket_mib,
          step_with(share.account, exchange.exposed_ms())};
}

std::optional<double> break_even_batch(std::vector<RehearsedShare> shares, double alone_samples, double alone_ms,
                                       const ExchangeModel& exchange) {
  constexpr double kReach = 64;
  constexpr double kGrowth = 1.04;
  std::ranges::sort(shares, {}, &RehearsedShare::samples);
  const auto repeats = std::ranges::unique(shares, {}, &RehearsedShare::samples);
  shares.erase(repeats.begin(), repeats.end());
  // What having peers costs even over a free link, such as a slower kernel.
  const double overhead_ms = std::max(0.0, step_ms_at(shares, alone_samples) - alone_ms);
  const auto two_ranks_win = [&](double samples) {
    const RehearsedShare& nearest = *std::ranges::min_element(
        shares, {}, [&](const RehearsedShare& share) { return std::abs(std::log(share.samples / samples)); });
    Account account = nearest.account;
    account.step_ms = step_ms_at(shares, samples);
    ExchangeModel model = exchange;
    model.ranks = 2;
    model.layers = nearest.layers;
    model.backward_scale = account.step_ms / nearest.account.step_ms;
    return step_with(account, model.exposed_ms()) < step_ms_at(shares, 2 * samples) - overhead_ms;
  };
  std::vector<double> sizes;
  for (double samples = std::round(kReach * shares.back().samples); samples >= 1;
       samples = std::floor(samples / kGrowth))
    sizes.insert(sizes.begin(), samples);
  const std::optional<double> share_size = break_even(sizes, two_ranks_win);
  return share_size ? std::optional(2 * *share_size) : std::nullopt;
}

Link link_of_ring(const Link& within, const Link& between, int ranks, int ranks_a_node) {
  if (within.between_nodes || ranks <= ranks_a_node) return within;
  Link link{.gb_per_s = std::min(within.gb_per_s, between.gb_per_s),
            .latency_us = std::max(within.latency_us, between.latency_us),
            .between_nodes = true};
  link.name = fmt::format("{:g}GB/s,{:g}us", link.gb_per_s, link.latency_us);
  return link;
}

}  // namespace lockstep
