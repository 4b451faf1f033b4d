#include "models/widths.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "engine/io/parse_number.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {

std::vector<Index> parse_widths(const std::string& name, const std::string& text) {
  std::vector<Index> widths;
  std::istringstream list(text + ",");
  for (std::string each; std::getline(list, each, ',');) widths.push_back(parse_number<Index>(each).value_or(0));
  const auto [least, most] = std::ranges::minmax(widths);
  if (widths.size() < 2 || std::ssize(widths) > kMostStackedLayers + 1 || least < 1 || most > kLargestWidth) {
    throw InputError(
        fmt::format("{} must list 2 to {} whole numbers from 1 to {}, inputs first, as in 3,128,3; not \"{}\"", name,
                    kMostStackedLayers + 1, kLargestWidth, text));
  }
  return widths;
}

std::string format_widths(const std::vector<Index>& widths, const char* separator) {
  return fmt::format("{}", fmt::join(widths, separator));
}

std::vector<Index> stacked_widths(Index inputs, Index hidden, Index layers, Index outputs) {
  std::vector<Index> widths(layers + 1, hidden);
  widths.front() = inputs;
  widths.back() = outputs;
  return widths;
}

}  // namespace lockstep
