// How a table's rows became a model's inputs and targets. It is saved with the model.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/data/time/spacing.hpp"
#include "engine/io/json.hpp"
#include "kernels/loss/loss_kind.hpp"

namespace lockstep {

enum class CalendarFeature { time_of_day, day_of_week, time_of_year };

struct SampleRules {
  int horizon = 0;
  LossKind loss = LossKind::mse;
  std::vector<float> quantiles;
  std::optional<TimeSpacing> spacing;  // of a forecast's times
  std::optional<double> max_gap;
  bool fills_from_later = true;  // as in ReadOptions

  std::map<std::string, std::vector<std::string>> categories;  // by column: those that have an input
  std::vector<CalendarFeature> calendar;
  // If the inputs are not simply the table's columns: their names, in the model's order.
  std::vector<std::string> inputs;
  std::vector<Index> target_inputs;  // with a horizon, the input that holds each target's last known value
  std::vector<Index> known_inputs;   // those that every row also has for each of the `horizon` rows after it

  bool operator==(const SampleRules&) const = default;

  Index leads() const { return std::max(horizon, 1); }
  Index outputs_a_target() const { return leads() * std::max<Index>(std::ssize(quantiles), 1); }
};

// The quantile as the user wrote it: 0.1, where the nearest fp32 value is 0.10000000149.
double quantile_level(float quantile);

Json sample_rules_to_json(const SampleRules& rules);
// Empty if the rules are damaged. A value of the wrong type throws the JSON library's exception.
std::optional<SampleRules> sample_rules_in(const Json& json);

}  // namespace lockstep
