#include "kernels/cases/catalog.hpp"

#include "kernels/cases/workbench.hpp"

namespace lockstep::cases {

std::vector<Operation> all_operations() {
  std::vector operations{lstm_operation()};
  for (const auto& group : {token_operations(), loss_operations(), parameter_operations(), mlp_operations(),
                            conv_operations(), attention_operations()}) {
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
    const double difference = (result - reference).norm();
    discrepancies.push_back({name, difference == 0 ? 0 : difference / reference.norm(), bench_->tolerance_of(name)});
  }
  return discrepancies;
}

}  // namespace lockstep::cases
