#include "engine/data/prepare/statistics.hpp"

#include <algorithm>
#include <cmath>

#include "engine/data/prepare/sample_table.hpp"

namespace lockstep {

SampleStatistics measure_samples(const Selection& selection, const SampleList& samples, bool target_per_step,
                                 Fingerprint& fingerprint) {
  const SequenceSet& set = *selection.set;
  SampleStatistics statistics{ColumnStatistics(set.inputs.cols),
                              ColumnStatistics(set.task == Task::regress ? set.targets.cols : 0)};
  const auto add = [&](const Rows& rows, Index first, Index count, ColumnStatistics& columns) {
    rows.for_each_piece(first, count, [&](Index /*row*/, std::span<const float> values) {
      fingerprint.add(std::as_bytes(values));
      if (columns.cols() > 0) columns.add(values);
    });
  };
  fingerprint.add(samples.window());
  for (const Selection::Part& part : selection.parts)
    add(set.inputs, part.rows.first, part.rows.length, statistics.inputs);
  const Index window = samples.window();
  samples.for_each_run([&](const RowRange& rows) {
    const bool each_row = set.targets_by_step && (target_per_step || window > 0);
    RowRange own = each_row ? rows : RowRange{rows.sequence, set.target_row(rows), 1};
    if (samples.horizon() > 0) own = {rows.sequence, rows.first + 1, rows.length + samples.horizon() - 1};
    add(set.targets, own.first, own.length, statistics.targets);
    const Index earlier = each_row && target_per_step && window > 0 ? window - 1 : 0;  // the first window's other steps
    statistics.has_missing_targets =
        statistics.has_missing_targets || count_known_targets(set.targets, own.first - earlier, own.length + earlier) <
                                              (own.length + earlier) * set.targets.cols;
  });
  return statistics;
}

ColumnScaling input_scaling(const SampleStatistics& statistics, const Features& features, int horizon) {
  ColumnScaling scaling = statistics.inputs.scaling();
  scaling.constant = statistics.inputs.constants();
  for (const Index input : features.bounded) {
    scaling.mean[input] = 0;
    scaling.deviation[input] = 1;
  }
  for (std::vector<float>* values : {&scaling.mean, &scaling.deviation, &scaling.constant}) {
    for (int lead = 0; lead < horizon && !values->empty(); ++lead) {
      for (const Index input : features.known) values->push_back((*values)[input]);
    }
  }
  return scaling;
}

ColumnScaling change_scaling(const SampleList& samples, const SampleRules& rules) {
  const SequenceSet& set = samples.set();
  ColumnScaling scaling = ColumnScaling::identity(set.targets.cols);
  for (Index target = 0; target < set.targets.cols; ++target) {
    double squares = 0;
    double count = 0;
    samples.for_each_run([&](const RowRange& origins) {
      for (Index origin = origins.first; origin <= origins.last(); ++origin) {
        const double last = last_known_value(set, rules, origin, target);
        for (Index row = origin + 1; row <= origin + rules.horizon; ++row) {
          const double change = set.targets.held[row * set.targets.cols + target] - last;
          if (!std::isfinite(change)) continue;
          squares += change * change;
          ++count;
        }
      }
    });
    if (const auto size = static_cast<float>(std::sqrt(squares / count)); std::isnormal(size))
      scaling.deviation[target] = size;
  }
  return scaling;
}

std::vector<float> nse_weights(std::span<const Selection> selections, const ColumnStatistics& all_targets,
                               const ColumnScaling& target_scaling) {
  constexpr double kFloor = 0.1;  // keeps a nearly constant sequence from taking over
  const SequenceSet& set = *selections.front().set;
  const Index cols = set.targets.cols;
  const std::vector<float> overall = all_targets.scaling().deviation;
  std::vector<float> weights((std::ranges::max(set.sequences, {}, &RowRange::sequence).sequence + 1) * cols);
  for (const Selection& selection : selections) {
    std::map<Index, ColumnStatistics> by_sequence;
    for (const Selection::Part& part : selection.parts) {
      ColumnStatistics& own = by_sequence.try_emplace(part.rows.sequence, cols).first->second;
      set.targets.for_each_piece(part.rows.first, part.rows.length,
                                 [&](Index /*row*/, std::span<const float> values) { own.add(values); });
    }
    for (const auto& [sequence, own] : by_sequence) {
      for (Index col = 0; col < cols; ++col) {
        float& weight = weights[sequence * cols + col];
        if (weight > 0 || own.count(col) == 0) continue;
        weight = static_cast<float>(
            std::pow(target_scaling.deviation[col] / (own.deviation(col) + kFloor * overall[col]), 2));
      }
    }
  }
  return weights;
}

}  // namespace lockstep
