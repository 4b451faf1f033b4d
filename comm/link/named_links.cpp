// The links that have names. scripts/fit_links.py fits their constants, and docs/links.md says to what.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "comm/link/link.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

struct LinkKind {
  double efficiency = 1;  // the rate of an allreduce, over the nominal one
  double hop_us = 0;
  Spread spread;
};

constexpr LinkKind kNvlink{0.92, 3.7, {0.8, 1.6}};
constexpr LinkKind kPeerAccess{0.86, 2.5, {0.8, 1.6}};
constexpr LinkKind kThroughHost{0.26, 5.6, {0.46, 1.83}};
constexpr LinkKind kInfiniband{1.06, 5.8, {0.8, 1.6}};
// Ethernet is not fitted. The range allows for sockets, which often fall far short of a fast wire.
constexpr Spread kEthernetSpread{0.85, 3};

Link link_of_kind(std::string name, double nominal_gb_per_s, const LinkKind& kind) {
  constexpr double kLeastUs = 20;
  return {.name = std::move(name),
          .gb_per_s = kind.efficiency * nominal_gb_per_s,
          .latency_us = kind.hop_us,
          .least_us = kLeastUs,
          .spread = kind.spread};
}

Link network(std::string name, double nominal_gb_per_s, const LinkKind& kind) {
  Link link = link_of_kind(std::move(name), nominal_gb_per_s, kind);
  link.between_nodes = true;
  link.hop_within_node_us = kNvlink.hop_us;
  return link;
}

// Without peer access the limit is the host, which is taken to be of the slot's generation, or else a narrow slot.
Link pcie(int generation, int lanes, const std::string& suffix) {
  const double lane_gb_per_s = 0.8 * (1 << (generation - 3));
  Link link = link_of_kind(fmt::format("pcie{}x{}{}", generation, lanes, suffix), lanes * lane_gb_per_s, kPeerAccess);
  link.peer_access = suffix == "+p2p";
  if (*link.peer_access) return link;
  const Link slot = link;
  const double host_gb_per_s = kThroughHost.efficiency * 16 * lane_gb_per_s;
  link.gb_per_s = std::min(slot.gb_per_s, host_gb_per_s);
  link.latency_us = kThroughHost.hop_us;
  for (double Spread::*end : {&Spread::low, &Spread::high})
    link.spread.*end =
        link.gb_per_s * std::max(slot.spread.*end / slot.gb_per_s, kThroughHost.spread.*end / host_gb_per_s);
  return link;
}

template <class Suffixes>
std::vector<Link> links_with(const Suffixes& suffixes_for_lanes) {
  std::vector<Link> links;
  for (const int generation : {3, 4, 5}) {
    for (const int lanes : {1, 4, 8, 16}) {
      for (const std::string& suffix : suffixes_for_lanes(lanes)) links.push_back(pcie(generation, lanes, suffix));
    }
  }
  links.insert(links.end(),
               {link_of_kind("nvlink2", 120, kNvlink), link_of_kind("nvlink3", 240, kNvlink),
                link_of_kind("nvlink4", 360, kNvlink), network("eth1", 0.11, {1, 100, kEthernetSpread}),
                network("eth10", 1.1, {1, 50, kEthernetSpread}), network("eth25", 2.8, {1, 30, kEthernetSpread}),
                network("eth100", 10, {1, 20, kEthernetSpread}), network("ib100", 11, kInfiniband),
                network("ib200", 23, kInfiniband), network("ib400", 46, kInfiniband)});
  return links;
}

using Units = std::initializer_list<std::pair<std::string_view, double>>;

std::optional<double> parse_quantity(std::string text, Units units) {
  std::erase(text, ' ');
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  for (const auto& [unit, factor] : units) {
    if (unit == end) return number * factor;
  }
  return std::nullopt;
}

std::optional<Link> parse_rate_and_latency(const std::string& spec) {
  constexpr double kLeastGbPerS = 1e-6;
  constexpr double kMostLatencyUs = 1e8;
  // The case of a rate's unit matters: Gb/s is an eighth of GB/s.
  const std::size_t comma = spec.find(',');
  const std::optional<double> rate = parse_quantity(
      spec.substr(0, comma),
      {{"GB/s", 1}, {"MB/s", 1e-3}, {"Gb/s", 0.125}, {"Gbit/s", 0.125}, {"Mb/s", 0.125e-3}, {"Mbit/s", 0.125e-3}});
  const std::optional<double> latency =
      comma == std::string::npos
          ? 0
          : parse_quantity(spec.substr(comma + 1), {{"us", 1}, {"µs", 1}, {"ms", 1e3}, {"ns", 1e-3}});
  if (!rate || !latency || *rate < kLeastGbPerS || *latency > kMostLatencyUs) return std::nullopt;
  return Link{.name = spec, .gb_per_s = *rate, .latency_us = *latency, .is_explicit = true};
}

}  // namespace

std::vector<Link> named_links() {
  return links_with([](int lanes) {
    return lanes < 8 ? std::vector<std::string>{""} : std::vector<std::string>{"", "+p2p"};
  });
}

std::optional<Link> find_link(const std::string& spec) {
  std::string name = spec;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (name == "nvlink") name = "nvlink4";
  if (name == "free") return Link{.name = name, .gb_per_s = 1e12, .is_explicit = true};
  for (const Link& link : links_with([](int /*lanes*/) { return std::vector<std::string>{"", "+p2p", "+host"}; })) {
    if (link.name == name) return link;
  }
  return parse_rate_and_latency(spec);
}

Link parse_link(const std::string& spec) {
  if (std::optional<Link> link = find_link(spec)) return *link;
  std::string names;
  for (const Link& link : named_links()) names += link.peer_access == true ? "" : link.name + ", ";
  throw InputError(fmt::format(
      "\"{}\" is not a link. Give a rate and a latency, as in 3.2GB/s,10us, a file with the output of all_reduce_perf "
      "or of lockstep doctor, or one of {}free. A PCIe name may end in +p2p or +host",
      spec, names));
}

}  // namespace lockstep
