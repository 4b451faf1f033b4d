#include "tests/support/weights.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/runtime/errors.hpp"

namespace lockstep::testing {
namespace {

double distance(const std::vector<float>& first, const std::vector<float>& second) {
  double sum = 0;
  for (std::size_t i = 0; i < first.size(); ++i) sum += std::pow(static_cast<double>(first[i]) - second.at(i), 2);
  return std::sqrt(sum);
}

}  // namespace

double update_error(const Weights& initial, const Weights& expected, const Weights& actual) {
  require(!initial.empty(), "there are weights to compare");
  double worst = 0;
  for (const auto& [name, start] : initial) {
    require(actual.at(name).shape == expected.at(name).shape, "compared tensors have one shape");
    const double update = distance(expected.at(name).values, start.values);
    require(update >= 1e-3 * distance(start.values, std::vector<float>(start.values.size())),
            "the reference moved every tensor by a thousandth of its norm");
    const double error = distance(actual.at(name).values, expected.at(name).values) / update;
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

}  // namespace lockstep::testing
