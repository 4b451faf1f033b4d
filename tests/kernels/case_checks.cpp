#include "tests/kernels/case_checks.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "kernels/cases/workbench.hpp"

namespace lockstep::testing {
namespace {

// The function of which the "d_" results are the gradients. A convolution is given that of its sums before the ReLU.
double objective(const cases::Values& inputs, const cases::Values& results) {
  if (results.contains("loss")) return results.at("loss")(0);
  if (inputs.contains("dz")) return results.at("sums").cwiseProduct(inputs.at("dz")).sum();
  double sum = 0;
  for (const std::string output : {"y", "last_h", "last_c"}) {
    if (inputs.contains("d" + output)) sum += results.at(output).cwiseProduct(inputs.at("d" + output)).sum();
  }
  return sum;
}

}  // namespace

std::vector<cases::Discrepancy> differentiate(const cases::Case& problem, const cases::Values& results) {
  constexpr double kStep = 1e-6;
  constexpr double kRoundingOfDifferences = 1e-6;
  const cases::Workbench& bench = problem.workbench();
  std::vector<cases::Discrepancy> discrepancies;
  for (const auto& [name, gradient] : results) {
    if (!name.starts_with("d_")) continue;
    const RandomKey key = RandomKey().child(discrepancies.size());
    cases::Reals direction(gradient.rows(), gradient.cols());
    for (Index i = 0; i < direction.size(); ++i)
      direction(i) = key.uniform(static_cast<std::uint32_t>(i)) < 0.5F ? -1 : 1;

    const auto objective_at = [&, input = name.substr(2)](double distance) {
      cases::Values moved = bench.inputs();
      moved.at(input) += distance * direction;
      return objective(moved, bench.reference(moved));
    };
    const double measured = (objective_at(kStep) - objective_at(-kStep)) / (2 * kStep);
    const double error = std::abs(measured - gradient.cwiseProduct(direction).sum());
    // Along random signs, an error in the gradient shows as about its own norm, and rarely as three times that.
    discrepancies.push_back(
        {name, error == 0 ? 0 : error / gradient.norm(), 3 * bench.tolerance_of(name) + kRoundingOfDifferences});
  }
  return discrepancies;
}

bool identical(const cases::Values& first, const cases::Values& second) {
  return std::ranges::equal(first, second,
                            [](const auto& left, const auto& right) { return left.second == right.second; });
}

}  // namespace lockstep::testing
