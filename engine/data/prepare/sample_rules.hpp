// How a table's rows became a model's inputs and targets. It is saved with the model.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/loss/loss_kind.hpp"
#include "kernels/runtime/numeric.hpp"

namespace lockstep {

enum class TimeUnit {
  number,
  second,
  weekday,  // a day from Monday to Friday, as trading days go
  month,
};

// The usual time from one row to the next.
struct TimeSpacing {
  TimeUnit unit = TimeUnit::number;
  double step = 1;

  bool operator==(const TimeSpacing&) const = default;
};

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

  bool operator==(const SampleRules&) const = default;
};

}  // namespace lockstep
