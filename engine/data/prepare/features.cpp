#include "engine/data/prepare/features.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/data/limits.hpp"
#include "engine/data/read/class_names.hpp"
#include "engine/data/text/words.hpp"
#include "engine/data/time/civil.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

constexpr int kDaysAWeek = 7;

std::vector<std::string> calendar_names(CalendarFeature feature) {
  if (feature == CalendarFeature::time_of_day) return {"sin(time of day)", "cos(time of day)"};
  if (feature == CalendarFeature::time_of_year) return {"sin(time of year)", "cos(time of year)"};
  return {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
}

void append_calendar(CalendarFeature feature, const CivilTime& time, GrowingArray<float>& to) {
  if (feature == CalendarFeature::day_of_week) {
    for (unsigned day = 0; day < kDaysAWeek; ++day) to.push_back(day == time.day_of_week() ? 1 : 0);
    return;
  }
  double turn = time.seconds / kSecondsADay;
  if (feature == CalendarFeature::time_of_year) {
    const std::chrono::year year = time.date.year();
    const auto days = static_cast<double>((time.day - std::chrono::sys_days(year / 1 / 1)).count());
    turn = (days + turn) / (year.is_leap() ? 366 : 365);
  }
  to.push_back(static_cast<float>(std::sin(2 * std::numbers::pi * turn)));
  to.push_back(static_cast<float>(std::cos(2 * std::numbers::pi * turn)));
}

void require_dates(const SequenceSet& set) {
  if (!set.moments.empty() && set.time_kind != TimeKind::number) return;
  throw InputError(fmt::format("{} needs dates or times of day, and {} has none; name their column with {}",
                               setting::kCalendar, set.path.string(), setting::kTime));
}

std::optional<double> median_step(const std::vector<double>& sorted) {
  std::vector<double> steps;
  for (std::size_t at = 1; at < sorted.size(); ++at) {
    if (sorted[at] > sorted[at - 1]) steps.push_back(sorted[at] - sorted[at - 1]);
  }
  if (steps.empty()) return std::nullopt;
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, middle);
  return *middle;
}

// How one channel is written.
struct Encoding {
  Index inputs = 1;
  std::optional<std::vector<Index>> input_of_category;  // -1 for a category that has none
};

Encoding encoding_of(const SequenceSet& set, const Channel& channel, const SampleRules& rules, Features& features,
                     std::vector<std::string>& notes) {
  const auto add = [&](const std::string& name) {
    const Index input = std::ssize(features.names);
    features.names.push_back(name);
    if (channel.role == ChannelRole::target) features.targets.push_back(input);
    if (channel.role == ChannelRole::known && rules.horizon > 0) features.known.push_back(input);
    if (channel.categorical) features.bounded.push_back(input);
  };
  if (!channel.categorical) {
    add(channel.name);
    return {};
  }
  const auto kept = rules.categories.find(channel.name);
  if (kept == rules.categories.end())
    throw InputError(fmt::format("column {} was not categorical in training", excerpt(channel.name)));
  for (const std::string& category : kept->second) add(fmt::format("{}={}", channel.name, category));
  std::vector<Index> inputs;
  std::vector<std::string> unseen;
  for (const int input : match_classes(channel.categories, kept->second, false)) {  // this file may have 1.0 for 1
    if (input < 0) unseen.push_back(channel.categories[inputs.size()]);
    inputs.push_back(input);
  }
  if (!unseen.empty()) {
    notes.push_back(fmt::format("{}: column {} has categories that the training rows lack, which count as none: {}.",
                                set.path.filename().string(), excerpt(channel.name), listed(unseen)));
  }
  return {std::ssize(kept->second), inputs};
}

void append_value(float value, const Encoding& encoding, GrowingArray<float>& to) {
  if (!encoding.input_of_category) return to.push_back(value);
  float* const inputs = to.grow(encoding.inputs);
  std::fill_n(inputs, encoding.inputs, std::isnan(value) ? value : 0);
  const Index input = value >= 0 ? (*encoding.input_of_category)[static_cast<Index>(value)] : -1;
  if (input >= 0) inputs[input] = 1;
}

}  // namespace

void choose_categories(const Selection& training, SampleRules& rules) {
  constexpr std::size_t kMostCategories = 1000;
  const SequenceSet& set = *training.set;
  for (Index col = 0; col < std::ssize(set.channels); ++col) {
    const Channel& channel = set.channels[col];
    if (!channel.categorical) continue;
    std::vector<std::string>& names = rules.categories[channel.name];
    std::vector<bool> seen(channel.categories.size());
    for (const Selection::Part& part : training.parts) {
      for (Index row = part.rows.first; row <= part.rows.last(); ++row) {
        const float value = set.inputs.held[row * set.inputs.cols + col];
        if (!(value >= 0) || seen[static_cast<Index>(value)]) continue;
        seen[static_cast<Index>(value)] = true;
        names.push_back(channel.categories[static_cast<Index>(value)]);
      }
    }
    if (names.size() > kMostCategories) {
      throw InputError(fmt::format("{}: column {} has {} categories, over the limit of {}; is it one for {}?",
                                   set.path.string(), excerpt(channel.name), names.size(), kMostCategories,
                                   setting::kCategorical));
    }
    std::ranges::sort(names, natural_less);
  }
}

// A period serves only if the rows are closer than it, and if training goes through all of it.
void choose_calendar(const Selection& training, SampleRules& rules, std::vector<std::string>& notes) {
  const SequenceSet& set = *training.set;
  require_dates(set);
  std::vector<double> moments;  // single rows need not be in order
  for (const Selection::Part& part : training.parts) {
    for (Index row = part.rows.first; row <= part.rows.last(); ++row) moments.push_back(set.moment_of(row));
  }
  std::ranges::sort(moments);
  const double step = median_step(moments).value_or(kSecondsADay);
  const auto serves = [&](double days) {
    return step < 0.9 * days * kSecondsADay && moments.back() - moments.front() + step >= 0.98 * days * kSecondsADay;
  };
  const bool dated = set.time_kind == TimeKind::date;
  if (step < 0.9 * kSecondsADay) rules.calendar.push_back(CalendarFeature::time_of_day);
  if (dated && serves(kDaysAWeek)) rules.calendar.push_back(CalendarFeature::day_of_week);
  if (dated && serves(365)) rules.calendar.push_back(CalendarFeature::time_of_year);
  if (rules.calendar.empty()) {
    notes.push_back(fmt::format("{} adds nothing: the training rows go through no day, week or year in smaller steps.",
                                setting::kCalendar));
  }
}

Features make_features(SequenceSet& set, const SampleRules& rules, std::vector<std::string>& notes) {
  Features features;
  std::vector<Encoding> encodings;
  encodings.reserve(set.channels.size());
  for (const Channel& channel : set.channels) encodings.push_back(encoding_of(set, channel, rules, features, notes));
  for (const CalendarFeature feature : rules.calendar) {
    require_dates(set);
    for (const std::string& name : calendar_names(feature)) {
      features.bounded.push_back(std::ssize(features.names));
      features.names.push_back(name);
    }
  }
  if (const Index inputs = std::ssize(features.names) + rules.horizon * std::ssize(features.known);
      inputs > kMostColumns)
    throw InputError(fmt::format("{} gives {} inputs, over the limit of {}", set.path.string(), inputs, kMostColumns));
  if (rules.calendar.empty() && std::ranges::none_of(set.channels, &Channel::categorical)) return features;

  Rows inputs{.cols = std::ssize(features.names)};
  if (inputs.cols == 0) throw InputError(set.path.string() + ": its categorical columns have no values");
  for (Index row = 0; row < set.inputs.count(); ++row) {
    for (Index col = 0; col < set.inputs.cols; ++col)
      append_value(set.inputs.held[row * set.inputs.cols + col], encodings[col], inputs.held);
    for (const CalendarFeature feature : rules.calendar)
      append_calendar(feature, CivilTime(set.moment_of(row)), inputs.held);
  }
  set.inputs = std::move(inputs);
  return features;
}

}  // namespace lockstep
