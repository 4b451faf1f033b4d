#include "kernels/cases/catalog.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cases/builders.hpp"

namespace lockstep::cases {
namespace {

double relative(double difference, double reference) { return difference == 0 ? 0 : difference / reference; }

}  // namespace

std::vector<Operation> all_operations() {
  std::vector<std::string> variants;
  std::ranges::transform(kLstmVariants, std::back_inserter(variants),
                         [](LstmVariant variant) { return name_of(variant); });
  std::vector<Operation> operations{
      {"lstm", "one LSTM layer, on each variant of the ladder", SizedBy::lstm, build_lstm, variants, "cudnn"},
      {"linear", "a linear layer, on cuBLASLt or Eigen", SizedBy::linear, build_linear},
      {"mse", "mean squared error with its gradient", SizedBy::outputs, build_mean_squared_error},
      {"cross-entropy", "softmax and cross-entropy with the gradient", SizedBy::outputs, build_cross_entropy},
      {"pool", "steps to one row a sequence", SizedBy::hidden, build_pool, {"mean", "last"}},
      {"dropout", "dropout with a mask that is never stored", SizedBy::hidden, build_dropout},
      {"column-sum", "a bias's gradient", SizedBy::outputs, build_column_sum},
      {"synthetic", "a batch of the built-in workload", SizedBy::linear, build_synthetic},
      {"convert", "fp32 to bf16 and back", SizedBy::parameters, build_convert},
      {"norm", "the gradient's norm, for clipping", SizedBy::parameters, build_sum_of_squares},
      {"optimizer",
       "one update, with clipping and decay",
       SizedBy::parameters,
       build_optimizer,
       {"sgd", "adam", "adamw"}},
  };
  for (const auto& of_a_model : {mlp_operations(), conv_operations(), attention_operations()}) {
    operations.insert(operations.end(), of_a_model.begin(), of_a_model.end());
  }
  return operations;
}

std::string refusal(const Operation& operation, const CaseSpec& spec) {
  if (!spec.limits.supports(spec.precision)) return std::string("needs a GPU with ") + name_of(spec.precision);
  if (operation.refusal) return operation.refusal(spec);
  return operation.sized_by == SizedBy::lstm
             ? why_lstm_unsupported(lstm_variant_of(spec), lstm_shape_of(spec), spec.limits)
             : "";
}

Case::Case(const Operation& operation, const CaseSpec& spec, Device& device, Stream& stream)
    : bench_(std::make_unique<Workbench>(spec, device, stream)) {
  bench_->tolerance = kFp32Tolerance;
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
