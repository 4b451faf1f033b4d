#include "engine/data/prepare/sample_rules.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/data/limits.hpp"

namespace lockstep {
namespace {

// In the order of their enums.
constexpr std::array<std::string_view, 4> kTimeUnitNames{"number", "second", "working_day", "month"};
constexpr std::array<std::string_view, 3> kCalendarNames{"time_of_day", "day_of_week", "time_of_year"};

template <class Enum, std::size_t Count>
std::optional<Enum> enum_named(const std::array<std::string_view, Count>& names, const Json& word) {
  const auto found = std::ranges::find(names, word.get<std::string>());
  return found != names.end() ? std::optional(static_cast<Enum>(found - names.begin())) : std::nullopt;
}

std::optional<TimeSpacing> spacing_in(const Json& json) {
  constexpr double kMostMonths = 12'000;
  const std::optional<TimeUnit> unit = enum_named<TimeUnit>(kTimeUnitNames, json.at("unit"));
  const TimeSpacing spacing{unit.value_or(TimeUnit::number), json.at("step").get<double>(),
                            json.value("working_days", 0U) & 0x7fU};
  const bool sound = unit && spacing.step > 0 && (unit == TimeUnit::working_day) == (spacing.working_days != 0) &&
                     (unit != TimeUnit::month || spacing.step <= kMostMonths);
  return sound ? std::optional(spacing) : std::nullopt;
}

bool go_together(const SampleRules& rules) {
  const auto are_inputs = [&](const std::vector<Index>& inputs) {
    return std::ranges::all_of(inputs, [&](Index input) { return input >= 0 && input < std::ssize(rules.inputs); });
  };
  const std::vector<float>& quantiles = rules.quantiles;
  const bool quantiles_are_sound =
      quantiles.empty() || (std::ranges::is_sorted(quantiles) && quantiles.front() > 0 && quantiles.back() < 1 &&
                            std::ranges::count(quantiles, 0.5F) == 1 && quantiles.size() <= kMostQuantiles);
  return quantiles_are_sound && quantiles.empty() != (rules.loss == LossKind::quantile) &&
         are_inputs(rules.target_inputs) && are_inputs(rules.known_inputs) &&
         (rules.horizon > 0) != rules.target_inputs.empty() && rules.max_gap.value_or(1) >= 1;
}

}  // namespace

Json sample_rules_to_json(const SampleRules& rules) {
  Json json{{"horizon", rules.horizon},
            {"loss", name_of(rules.loss)},
            {"quantiles", json_list(rules.quantiles, quantile_level)},
            {"fills_from_later", rules.fills_from_later},
            {"categories", rules.categories},
            {"calendar",
             json_list(rules.calendar, [](CalendarFeature each) { return kCalendarNames[static_cast<int>(each)]; })},
            {"inputs", rules.inputs},
            {"target_inputs", rules.target_inputs},
            {"known_inputs", rules.known_inputs}};
  if (rules.max_gap) json["max_gap"] = *rules.max_gap;
  if (const std::optional<TimeSpacing>& spacing = rules.spacing) {
    json["spacing"] = {{"unit", kTimeUnitNames[static_cast<int>(spacing->unit)]}, {"step", spacing->step}};
    if (spacing->working_days != 0) json["spacing"]["working_days"] = spacing->working_days;
  }
  return json;
}

std::optional<SampleRules> sample_rules_in(const Json& json) {
  const auto horizon = json.at("horizon").get<double>();
  const std::optional<LossKind> loss = enum_named<LossKind>(kLossNames, json.at("loss"));
  if (!loss || horizon < 0 || horizon > kMostColumns) return std::nullopt;
  SampleRules rules{.horizon = static_cast<int>(horizon), .loss = *loss};
  json.at("quantiles").get_to(rules.quantiles);
  json.at("fills_from_later").get_to(rules.fills_from_later);
  json.at("categories").get_to(rules.categories);
  json.at("inputs").get_to(rules.inputs);
  json.at("target_inputs").get_to(rules.target_inputs);
  json.at("known_inputs").get_to(rules.known_inputs);
  if (json.contains("max_gap")) rules.max_gap = json.at("max_gap").get<double>();
  if (json.contains("spacing")) rules.spacing = spacing_in(json.at("spacing"));
  for (const Json& name : json.at("calendar")) {
    const std::optional<CalendarFeature> feature = enum_named<CalendarFeature>(kCalendarNames, name);
    if (!feature) return std::nullopt;
    rules.calendar.push_back(*feature);
  }
  return json.contains("spacing") == rules.spacing.has_value() && go_together(rules) ? std::optional(rules)
                                                                                     : std::nullopt;
}

double quantile_level(float quantile) {
  constexpr double kDigits = 1e6;
  return std::round(quantile * kDigits) / kDigits;
}

}  // namespace lockstep
