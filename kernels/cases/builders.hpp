#pragma once

#include "kernels/cases/workbench.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep::cases {

// Rounding errors of fp32 arithmetic, over sums of some thousand terms.
constexpr double kFp32Tolerance = 2e-5;

template <class Op>
std::function<void()> launcher(const Op& op, const Workbench& bench) {
  return [op, &stream = bench.stream()] { launch(op, stream); };
}

void build_lstm(Workbench& bench);
LstmShape lstm_shape_of(const CaseSpec& spec);
LstmVariant lstm_variant_of(const CaseSpec& spec);

void build_linear(Workbench& bench);
void build_mean_squared_error(Workbench& bench);
void build_cross_entropy(Workbench& bench);
void build_pool(Workbench& bench);
void build_dropout(Workbench& bench);
void build_column_sum(Workbench& bench);
void build_synthetic(Workbench& bench);

void build_convert(Workbench& bench);
void build_sum_of_squares(Workbench& bench);
void build_optimizer(Workbench& bench);

std::vector<Operation> mlp_operations();
std::vector<Operation> conv_operations();
std::vector<Operation> attention_operations();

}  // namespace lockstep::cases
