#include "apps/cli/forecast_flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "engine/data/limits.hpp"
#include "engine/data/text/words.hpp"

namespace lockstep {
namespace {

// The median is always among them, as it is the prediction.
std::vector<float> parse_quantiles(const std::string& text) {
  constexpr double kFinest = 1e-4;
  std::vector<float> quantiles{0.5F};
  std::istringstream list(text + ",");
  for (std::string item; std::getline(list, item, ',');) {
    const auto quantile =
        static_cast<float>(Flags::parse_real("--quantiles", std::string(trimmed(item)), {kFinest, 1 - kFinest}));
    if (std::ranges::find(quantiles, quantile) == quantiles.end()) quantiles.push_back(quantile);
  }
  if (quantiles.size() > kMostQuantiles)
    throw InputError(fmt::format("--quantiles takes at most {}, the median included", kMostQuantiles));
  std::ranges::sort(quantiles);
  return quantiles;
}

}  // namespace

void add_regression_flags(Flags& flags, DataOptions& data) {
  flags.group("Forecasts and regression");
  flags.add("--valid-from", "TIME",
            "Score on the targets from this time on, such as 2024-01-01, and train on those before",
            [&data](const std::string& text) { data.valid_from = text; });
  flags.toggle("--calendar", data.calendar, true,
               "Add the time of day, the day of the week and the time of year as inputs");
  flags.choice("--loss", data.loss,
               {{"mse", LossKind::mse}, {"mae", LossKind::mae}, {"huber", LossKind::huber}, {"nse", LossKind::nse}},
               "For values; nse weighs each id by how little it varies (mse)");
  flags.add("--quantiles", "Q,Q,...", "Predict these quantiles, such as 0.1,0.5,0.9, for an interval (off)",
            [&data](const std::string& text) { data.quantiles = parse_quantiles(text); });
}

void add_horizon_flag(Flags& flags, DataOptions& data) {
  flags.integer("--horizon", data.horizon, 1, kMostColumns,
                "From each window, predict the next N values of each target (off; --window is then 2 N)");
}

void add_gap_flag(Flags& flags, DataOptions& data) {
  flags.real("--max-gap", data.max_gap, {1, 1e18},
             "Steps of time that a window may span between two rows (1; trading days 4; uneven times 10)");
}

void check_forecast_flags(const Flags& flags, const DataOptions& data) {
  for (const char* name : {"--valid-from", "--calendar", "--loss", "--quantiles", "--horizon", "--max-gap"}) {
    if (!data.train && flags.has(name)) flags.reject({name}, "needs --train");
  }
  if (data.valid_from && (data.valid || data.holdout > 0))
    throw InputError(fmt::format("--valid-from and {} both give the data to score on; keep one",
                                 data.valid ? "--valid" : "--holdout"));
  if (data.loss && !data.quantiles.empty()) throw InputError("--quantiles has a loss of its own, so leave --loss out");
}

}  // namespace lockstep
