#include "engine/data/prepare/usable_rows.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/data/prepare/forecast_rows.hpp"
#include "engine/data/time/gaps.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

// A lead must mean the same time in every file.
void settle_spacing(const SequenceSet& set, const std::optional<SpacingEstimate>& estimate, SampleRules& rules) {
  constexpr double kMostRepeated = 0.1;
  const std::string file = set.path.string();
  if (estimate ? estimate->repeated > kMostRepeated
               : !rules.spacing && std::ssize(set.sequences) < set.inputs.count()) {
    throw InputError(
        fmt::format("{}: many rows have the time of the row before, so a lead would not be a step in time; name "
                    "the column that tells the series apart with {}, or all parts of the time with {}",
                    file, setting::kId, setting::kTime));
  }
  if (!estimate) return;
  if (!rules.spacing) {
    rules.spacing = estimate->spacing;
    rules.max_gap = rules.max_gap.value_or(usual_gap_rule(*estimate).most_steps);
  }
  const double ratio = estimate->spacing.length() / rules.spacing->length();
  const bool of_one_kind = (estimate->spacing.unit == TimeUnit::number) == (rules.spacing->unit == TimeUnit::number);
  if (of_one_kind && (!estimate->even || (ratio > 0.6 && ratio < rules.max_gap.value_or(1) + 0.5))) return;
  throw InputError(fmt::format("{}: its rows are {} apart, but the model's are {} apart", file,
                               estimate->spacing.text(), rules.spacing->text()));
}

// Without a horizon nothing ties the sequences to one spacing, so each that is long enough to tell has its own.
std::optional<GapRule> gap_rule_for(const SequenceSet& set, const RowRange& sequence,
                                    std::optional<SpacingEstimate> estimate, const SampleRules& rules) {
  constexpr Index kEnoughRows = 20;
  if (rules.spacing) return GapRule{*rules.spacing, rules.max_gap.value_or(1)};
  if (set.sequences.size() > 1 && sequence.length >= kEnoughRows) estimate = estimate_spacing(set, {&sequence, 1});
  if (!estimate) return std::nullopt;
  GapRule rule = usual_gap_rule(*estimate);
  rule.most_steps = rules.max_gap.value_or(rule.most_steps);
  return rule;
}

std::vector<Index> gaps_in_time(const SequenceSet& set, SampleRules& rules, std::vector<std::string>& notes) {
  const std::optional<SpacingEstimate> estimate = estimate_spacing(set, set.sequences);
  if (rules.horizon > 0) settle_spacing(set, estimate, rules);
  TimeGaps found;
  for (const RowRange& sequence : set.sequences) {
    if (const std::optional<GapRule> rule = gap_rule_for(set, sequence, estimate, rules))
      find_gaps(set, sequence, *rule, found);
  }
  const std::string file = set.path.filename().string();
  const std::string step = rules.spacing ? rules.spacing->text() : estimate ? estimate->spacing.text() : "";
  if (found.gaps.count > 0) {
    notes.push_back(fmt::format("{}: {} in time. The first is {}. A step is {}, and {} N lets a window span N steps.",
                                file, counted(found.gaps.count, "gap"), found.gaps.first, step, setting::kMaxGap));
  }
  if (found.spanned.count > 0) {
    notes.push_back(
        fmt::format("{}: windows span {} where the rows are over a step of {} apart. The first is {}. {} "
                    "sets how many steps they may span.",
                    file, counted(found.spanned.count, "place"), step, found.spanned.first, setting::kMaxGap));
  }
  return found.rows;
}

}  // namespace

Selection select_usable_rows(const std::shared_ptr<SequenceSet>& set, DataFile& file, const ReadOptions& read,
                             SampleRules& rules) {
  Selection selection = Selection::all_of(set);
  std::vector<Index> gaps;
  const bool has_windows = read.window + rules.horizon > 1;
  if (has_windows && !set->moments.empty() && read.rules_version > 1) gaps = gaps_in_time(*set, rules, file.notes);
  if (rules.horizon > 0) {
    if (set->channels.empty()) {
      throw InputError(
          fmt::format("{} needs a table or a .tsf file, and {} is neither", setting::kHorizon, set->path.string()));
    }
    ForecastRows rows = repair_for_forecast(*set, read.missing, file);
    selection.parts = std::move(rows.parts);
    for (const Index row : rows.unusable) gaps.insert(gaps.end(), {row, row + 1});
  }
  std::ranges::sort(gaps);
  selection.gaps = std::make_shared<std::vector<Index>>(std::move(gaps));
  return selection;
}

}  // namespace lockstep
