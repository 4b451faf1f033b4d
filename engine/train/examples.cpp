#include "engine/train/examples.hpp"

#include <algorithm>

#include "engine/data/prepare/sample_table.hpp"
#include "engine/data/time/iso.hpp"

namespace lockstep {
namespace {

constexpr Index kMostSeries = 4;
constexpr Index kValuesAPoint = 3;

// Enough forecasts to judge by, and few enough to tell apart.
Index most_origins(int horizon) {
  constexpr Index kMostPoints = 366;
  constexpr Index kMostForecastPoints = 240;
  return horizon == 0 ? kMostPoints : std::max<Index>(kMostForecastPoints / horizon, 1);
}

}  // namespace

Examples::Examples(const SampleList& samples, SampleRules rules, const ColumnScaling& target_scaling,
                   const std::vector<std::string>& target_names)
    : set_(samples.set()), rules_(std::move(rules)), scaling_(target_scaling) {
  // Of each sequence, the last run of samples, or an earlier one that gives more points.
  struct Stretch {
    const RowRange* sequence;
    RowRange ends;
  };
  std::vector<Stretch> stretches;
  const Index enough = most_origins(rules_.horizon) * rules_.leads();
  Index sample = 0;
  samples.for_each_run([&](const RowRange& ends) {
    const RowRange* sequence = &samples.sequence_of(sample);
    sample += samples.window() > 0 ? ends.length : 1;
    if (stretches.empty() || stretches.back().sequence != sequence) stretches.push_back({sequence, ends});
    if (ends.length >= std::min(enough, stretches.back().ends.length)) stretches.back().ends = ends;
  });

  const Index targets = std::min(std::ssize(target_names), kMostSeries);
  const Index shown = std::min(std::ssize(stretches), kMostSeries / targets);
  for (Index number = 0; number < shown; ++number) {
    const Stretch& stretch = stretches[number * std::ssize(stretches) / shown];
    for (Index target = 0; target < targets; ++target)
      add_series(*stretch.sequence, stretch.ends, target, target_names[target]);
  }
}

void Examples::add_series(const RowRange& sequence, const RowRange& ends, Index target, const std::string& name) {
  ExampleSeries& series =
      series_.emplace_back(ExampleSeries{set_.ids.size() > 0 ? std::string(set_.ids[sequence.sequence]) : "", name,
                                         set_.time_kind == TimeKind::date && !set_.moments.empty()});
  const Index origins = std::min(most_origins(rules_.horizon), ceil_div(ends.length, rules_.leads()));
  std::vector<float> scratch;
  for (Index origin = ends.last() - (origins - 1) * rules_.leads(); origin <= ends.last(); origin += rules_.leads()) {
    places_.emplace(origin, Place{target, std::ssize(values_) / kValuesAPoint});
    for (int lead = std::min(rules_.horizon, 1); lead <= rules_.horizon; ++lead) {
      const Index row = origin + lead;
      const double moment = set_.moments.empty() ? static_cast<double>(row - sequence.first + 1) : set_.moment_of(row);
      series.points.push_back(
          {moment,
           set_.moments.empty() ? std::to_string(row - sequence.first + 1) : iso_text(moment, set_, rules_.spacing),
           lead, set_.targets.read(row, 1, scratch)[target]});
      values_.resize(values_.size() + kValuesAPoint);
    }
  }
}

void Examples::add(Index row, const float* outputs) {
  const Index outputs_a_value = rules_.outputs_a_target() / rules_.leads();
  for (auto [at, end] = places_.equal_range(row); at != end; ++at) {
    const auto [target, first_point] = at->second;
    const double offset = rules_.horizon > 0 ? last_known_value(set_, rules_, row, target) : scaling_.mean[target];
    double* value = &values_[first_point * kValuesAPoint];
    for (Index lead = 0; lead < rules_.leads(); ++lead) {
      const Estimate estimate(outputs + (lead * set_.targets.cols + target) * outputs_a_value, rules_.quantiles);
      for (const double output : {estimate.point(), estimate.low(), estimate.high()})
        *value++ = output * scaling_.deviation[target] + offset;
    }
  }
}

std::vector<ExampleSeries> Examples::finish(const World& world) {
  world.sum(values_);
  const double* value = values_.data();
  for (ExampleSeries& series : series_) {
    for (ExampleSeries::Point& point : series.points) {
      for (double* field : {&point.prediction, &point.low, &point.high}) *field = *value++;
    }
  }
  return std::move(series_);
}

}  // namespace lockstep
