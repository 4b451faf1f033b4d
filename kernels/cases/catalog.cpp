#include "kernels/cases/catalog.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cases/workbench.hpp"

namespace lockstep::cases {
namespace {

double relative(double difference, double reference) { return difference == 0 ? 0 : difference / reference; }

}  // namespace

std::vector<Operation> all_operations() {
  std::vector operations{lstm_operation()};
  for (const auto& group :
       {token_operations(), parameter_operations(), mlp_operations(), conv_operations(), attention_operations()}) {
    operations.insert(operations.end(), group.begin(), group.end());
  }
  return operations;
}

std::string why_unsupported(const Operation& operation, const CaseSpec& spec) {
  if (!spec.limits.supports(spec.precision)) return std::string("needs a GPU with ") + name_of(spec.precision);
  return operation.why_unsupported ? operation.why_unsupported(spec) : "";
}

Case::Case(const Operation& operation, const CaseSpec& spec, Device& device, Stream& stream)
    : bench_(std::make_unique<Workbench>(spec, device, stream)) {
  operation.build(*bench_);
}

Case::~Case() = default;

const std::vector<Stage>& Case::stages() const { return bench_->stages; }

std::shared_ptr<const Values> Case::expected() const {
  return std::make_shared<Values>(bench_->reference(bench_->inputs()));
}

std::shared_ptr<const Values> Case::run() {
  bench_->reset();
  for (const Stage& stage : stages()) stage.run();
  return std::make_shared<Values>(bench_->download());
}

std::vector<Discrepancy> Case::compare(const Values& results, const Values& expected) const {
  std::vector<Discrepancy> discrepancies;
  for (const auto& [name, result] : results) {
    const Reals& reference = expected.at(name);
    require(result.rows() == reference.rows() && result.cols() == reference.cols(),
            "a reference has its result's shape");
    discrepancies.push_back(
        {name, relative((result - reference).norm(), reference.norm()), bench_->tolerance_of(name)});
  }
  return discrepancies;
}

std::vector<Discrepancy> Case::differentiate(const Values& results) const {
  constexpr double kStep = 1e-6;
  constexpr double kRoundingOfDifferences = 1e-6;
  std::vector<Discrepancy> discrepancies;
  for (const auto& [name, gradient] : results) {
    if (!name.starts_with("d_")) continue;
    const RandomKey key = RandomKey().child(discrepancies.size());
    Reals direction(gradient.rows(), gradient.cols());
    for (Index i = 0; i < direction.size(); ++i)
      direction(i) = key.uniform(static_cast<std::uint32_t>(i)) < 0.5F ? -1 : 1;

    const auto objective_at = [&, input = name.substr(2)](double distance) {
      Values moved = bench_->inputs();
      moved.at(input) += distance * direction;
      return bench_->objective(moved, bench_->reference(moved));
    };
    const double measured = (objective_at(kStep) - objective_at(-kStep)) / (2 * kStep);
    const double claimed = gradient.cwiseProduct(direction).sum();
    // Along random signs, an error in the gradient shows as about its own norm, and rarely as three times that.
    discrepancies.push_back({name, relative(std::abs(measured - claimed), gradient.norm()),
                             3 * bench_->tolerance_of(name) + kRoundingOfDifferences});
  }
  return discrepancies;
}

bool identical(const Values& first, const Values& second) {
  return std::ranges::equal(first, second,
                            [](const auto& left, const auto& right) { return left.second == right.second; });
}

}  // namespace lockstep::cases
