#pragma once

#include <array>
#include <string_view>

namespace lockstep {

// What a regression minimises. docs/forecasting.md has the formulas.
enum class LossKind { mse, mae, huber, nse, quantile };

constexpr std::array<std::string_view, 5> kLossNames{"mse", "mae", "huber", "nse", "quantile"};
constexpr int kMostQuantiles = 32;

constexpr std::string_view name_of(LossKind kind) { return kLossNames[static_cast<int>(kind)]; }

}  // namespace lockstep
