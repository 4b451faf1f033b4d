#include "comm/link/link.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

double hops_of(int ranks) { return 2.0 * (ranks - 1); }

double ms_on_line(const LinkCurve::Point& one, const LinkCurve::Point& other, double bytes) {
  return one.ms + (other.ms - one.ms) * (bytes - one.bytes) / (other.bytes - one.bytes);
}

// Two neighbouring points can differ by noise, so beyond the last the line comes from the first.
double ms_on_curve(const std::vector<LinkCurve::Point>& points, double bytes) {
  const auto above = std::ranges::upper_bound(points, bytes, {}, &LinkCurve::Point::bytes);
  return above == points.end() ? ms_on_line(points.front(), points.back(), bytes)
                               : ms_on_line(*(above - 1), *above, bytes);
}

std::string rate_and_latency(const Link& link) {
  const auto rounded = [](double value) { return std::stod(fmt::format("{:.3g}", value)); };
  return fmt::format("{:g}GB/s,{:g}us", rounded(link.gb_per_s), rounded(link.latency_us));
}

// Of a ring that leaves a node once for every `ranks_a_node` hops.
double mean_hop_us(double within_us, double between_us, int ranks_a_node) {
  return (between_us + (ranks_a_node - 1) * within_us) / ranks_a_node;
}

}  // namespace

double Link::allreduce_ms(double bytes, int ranks) const {
  const double hops = hops_of(ranks);
  // A hop takes as long as it did when it carried as many bytes.
  if (is_measured()) return hops / hops_of(curve.ranks) * ms_on_curve(curve.points, bytes / ranks * curve.ranks);
  const double hop_us = mean_hop_us(hop_within_node_us.value_or(latency_us), latency_us, network_cards);
  return std::max(hops * hop_us, least_us) / 1e3 + hops * bytes / ranks / (gb_per_s * 1e6);
}

// Further ranks bring further switches and sockets into the ring, which a measurement on fewer did not meet.
Spread Link::spread_on(int ranks) const {
  constexpr Spread kMoreRanks{0.8, 3};
  constexpr Spread kFewerRanks{1 / kMoreRanks.high, 1 / kMoreRanks.low};
  if (!is_measured() || ranks == curve.ranks) return spread;
  return ranks > curve.ranks ? kMoreRanks : kFewerRanks;
}

std::string Link::description() const {
  if (is_measured()) return fmt::format("{} as measured on {} ranks", name, curve.ranks);
  if (network_cards > 1) return fmt::format("{} with {} cards a node", name, network_cards);
  return assumes_no_peer_access() ? name + " without peer access" : name;
}

Link fit_link(double few_bytes_ms, double bytes, double bytes_ms, int ranks) {
  const double hops = hops_of(ranks);
  const double latency_ms = std::min(few_bytes_ms, 0.9 * bytes_ms) / hops;
  Link link{.gb_per_s = bytes / ranks / (bytes_ms / hops - latency_ms) / 1e6, .latency_us = latency_ms * 1e3};
  link.name = rate_and_latency(link);
  return link;
}

Link link_through(LinkCurve curve) {
  constexpr Spread kFromRunToRun{0.9, 1.1};
  constexpr double kUsualLeastMs = 0.02;
  std::vector<LinkCurve::Point>& points = curve.points;
  const LinkCurve::Point first = points.front();
  const LinkCurve::Point last = points.back();
  const double least_ms = std::ranges::min(points, {}, &LinkCurve::Point::ms).ms;
  const double empty_ms =
      std::clamp(points.size() > 1 ? ms_on_line(first, points[1], 0) : 0, std::min(kUsualLeastMs, least_ms), least_ms);
  Link link = fit_link(empty_ms, last.bytes, last.ms, curve.ranks);
  points.insert(points.begin(), {0, link.allreduce_ms(0, curve.ranks)});
  link.spread = kFromRunToRun;
  link.curve = std::move(curve);
  return link;
}

Link with_network_cards(Link link, int cards) {
  if (cards == 1) return link;
  if (link.is_measured()) {
    throw InputError(
        fmt::format("{} was measured with all of its network cards, so drop {}", link.name, setting::kNics));
  }
  if (!link.is_explicit && !link.between_nodes) {
    throw InputError(
        fmt::format("{} counts network cards, but {} is a link within a node; name a network such as ib400",
                    setting::kNics, link.name));
  }
  link.gb_per_s *= cards;
  link.network_cards = cards;
  link.between_nodes = true;
  return link;
}

Link link_of_ring(const Link& within, const Link& between, int ranks, int ranks_a_node) {
  ranks_a_node = std::max(ranks_a_node, within.curve.ranks);
  if (within.between_nodes || ranks <= ranks_a_node) return within;
  if (between.is_measured() && between.gb_per_s <= within.gb_per_s) return between;
  Link link{.gb_per_s = std::min(within.gb_per_s, between.gb_per_s),
            .latency_us = mean_hop_us(within.latency_us, between.latency_us, ranks_a_node),
            .between_nodes = true};
  const auto slower_at = [&](double Spread::*end) {
    return link.gb_per_s *
           std::max(within.spread_on(ranks).*end / within.gb_per_s, between.spread_on(ranks).*end / between.gb_per_s);
  };
  link.spread = {slower_at(&Spread::low), slower_at(&Spread::high)};
  link.name = rate_and_latency(link);
  return link;
}

}  // namespace lockstep
