#include "comm/link/link.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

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

}  // namespace

std::vector<Link> named_links() {
  std::vector<Link> links;
  for (const int generation : {3, 4, 5}) {
    for (const int lanes : {1, 4, 8, 16}) {
      links.push_back({fmt::format("pcie{}x{}", generation, lanes), 0.8 * lanes * (1 << (generation - 3)), 10});
    }
  }
  links.insert(links.end(), {{"nvlink2", 120, 3},
                             {"nvlink3", 240, 3},
                             {"nvlink4", 360, 3},
                             {"eth1", 0.11, 100, true},
                             {"eth10", 1.1, 50, true},
                             {"eth25", 2.8, 30, true},
                             {"eth100", 10, 20, true},
                             {"ib100", 11, 5, true},
                             {"ib200", 23, 5, true},
                             {"ib400", 46, 5, true}});
  return links;
}

Link parse_link(const std::string& spec) {
  constexpr double kLeastGbPerS = 1e-6;
  constexpr double kMostLatencyUs = 1e8;
  std::string name = spec;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (name == "nvlink") name = "nvlink4";
  if (name == "free") return {name, 1e12, 0};
  std::string names;
  for (const Link& link : named_links()) {
    if (link.name == name) return link;
    names += link.name + ", ";
  }

  // The case of a rate's unit matters: Gb/s is an eighth of GB/s.
  const std::size_t comma = spec.find(',');
  const std::optional<double> rate = parse_quantity(
      spec.substr(0, comma),
      {{"GB/s", 1}, {"MB/s", 1e-3}, {"Gb/s", 0.125}, {"Gbit/s", 0.125}, {"Mb/s", 0.125e-3}, {"Mbit/s", 0.125e-3}});
  const std::optional<double> latency =
      comma == std::string::npos
          ? 0
          : parse_quantity(spec.substr(comma + 1), {{"us", 1}, {"µs", 1}, {"ms", 1e3}, {"ns", 1e-3}});
  if (rate && latency && *rate >= kLeastGbPerS && *latency <= kMostLatencyUs) return {spec, *rate, *latency};
  throw InputError(fmt::format("\"{}\" is not a link. Give a rate and a latency, as in 3.2GB/s,10us, or one of {}free",
                               spec, names));
}

Link fit_link(double few_bytes_ms, double bytes, double bytes_ms, int ranks) {
  const double hops = 2.0 * (ranks - 1);
  const double latency_ms = std::min(few_bytes_ms, 0.9 * bytes_ms) / hops;
  Link link{.gb_per_s = bytes / ranks / (bytes_ms / hops - latency_ms) / 1e6, .latency_us = latency_ms * 1e3};
  link.name = fmt::format("{:.3g}GB/s,{:.3g}us", link.gb_per_s, link.latency_us);
  return link;
}

}  // namespace lockstep
