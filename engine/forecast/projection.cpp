#include "engine/forecast/projection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnosis/break_even.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

// A GPU that waits for its host can spend that time on the link.
double step_with(const RehearsedShare& share, const ExchangeModel& exchange) {
  return share.account.step_ms + exchange.update_ms() - share.update_ms +
         std::max(0.0, exchange.added_ms() - exchange.update_ms() - share.account[Part::launch]);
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
  // NCCL's kernels take multiprocessors from backward for as long as they run beside it.
  constexpr double kMostContention = 0.5;
  exchange.layers = share.layers;
  const auto step_ms = [&](const ExchangeModel& other) { return step_with(share, other); };
  Projection projection{.step_ms = step_ms(exchange),
                        .exposed_ms = exchange.exposed_ms(),
                        .best_bucket_mib = exchange.best_bucket_mib(),
                        .exchanges = choose_exchange(exchange, step_ms)};

  ExchangeModel other = exchange;
  other.bucket_mib = projection.best_bucket_mib;
  projection.best_step_ms = step_ms(other);

  const Spread spread = exchange.link.spread_on(exchange.ranks);
  other = exchange;
  other.link_scale = spread.low;
  other.contention = 0;
  projection.least_step_ms = std::min(projection.step_ms, step_ms(other));
  other.link_scale = spread.high;
  other.contention = std::max(exchange.contention, kMostContention);
  projection.most_step_ms = std::max(projection.step_ms, step_ms(other));
  return projection;
}

std::string step_text(const Projection& projection) {
  const std::string least = format_ms(projection.least_step_ms);
  const std::string most = format_ms(projection.most_step_ms);
  return format_ms(projection.step_ms) + (least == most ? "" : fmt::format(" ({} to {})", least, most));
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
    RehearsedShare scaled = nearest;
    scaled.account.step_ms = step_ms_at(shares, samples);
    ExchangeModel model = exchange;
    model.layers = nearest.layers;
    model.ranks = 2;
    model.backward_scale = scaled.account.step_ms / nearest.account.step_ms;
    return step_with(scaled, model) < step_ms_at(shares, 2 * samples) - overhead_ms;
  };
  std::vector<double> sizes;
  for (double samples = std::round(kReach * shares.back().samples); samples >= 1;
       samples = std::floor(samples / kGrowth))
    sizes.insert(sizes.begin(), samples);
  const std::optional<double> share_size = break_even(sizes, two_ranks_win);
  return share_size ? std::optional(2 * *share_size) : std::nullopt;
}

}  // namespace lockstep
