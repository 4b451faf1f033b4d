#include "engine/train/scores.hpp"

#include <cmath>

#include "engine/data/prepare/stored_source.hpp"

namespace lockstep {
namespace {

const SampleList* samples_with_targets(const SampleSource& source) {
  const auto* stored = dynamic_cast<const StoredSource*>(&source);
  return stored != nullptr && !stored->reconstructs() ? &stored->samples() : nullptr;
}

class Mean {
 public:
  void add(double value) {
    sum_ += value;
    ++count_;
  }
  std::optional<double> value() const { return count_ > 0 ? std::optional(sum_ / count_) : std::nullopt; }

 private:
  double sum_ = 0;
  double count_ = 0;
};

}  // namespace

RegressionScores::Sums& RegressionScores::Sums::operator+=(const Sums& other) {
  for (double Sums::*sum : {&Sums::count, &Sums::squared, &Sums::absolute, &Sums::naive_squared, &Sums::naive_absolute,
                            &Sums::truth, &Sums::truth_squared, &Sums::covered})
    this->*sum += other.*sum;
  return *this;
}

RegressionScores::RegressionScores(const SequenceData& data)
    : shape_(data.valid->shape()),
      scaling_(data.normalization.targets),
      samples_(samples_with_targets(*data.valid)),
      rules_(data.rules ? data.rules->samples : SampleRules()),
      targets_(std::ssize(scaling_.deviation)),
      offsets_(targets_) {
  if (samples_ != nullptr) {
    for (Index target = 0; target < targets_; ++target) {
      const bool named = data.rules && data.rules->columns;
      target_names_.push_back(named ? data.rules->columns->targets[target].name : std::to_string(target + 1));
      if (rules_.horizon > 0)
        offsets_[target] = last_known_value(samples_->set(), rules_, (*samples_)[0].last(), target);
    }
  }
  if (samples_ != nullptr && samples_->set().targets_by_step && (shape_.target_per_step || samples_->window() > 0)) {
    examples_.emplace(*samples_, rules_, scaling_, target_names_);
    samples_->for_each_run([&](const RowRange& rows) {
      if (samples_->set().ids.size() > 0 &&
          group_of_.emplace(rows.sequence, rules_.leads() + std::ssize(sequences_)).second)
        sequences_.push_back(rows.sequence);
    });
  }
  sums_.resize((rules_.leads() + std::ssize(sequences_)) * targets_);
}

Index RegressionScores::add(const PackedIndex& index, std::span<const float> outputs, std::span<const float> targets) {
  const Index rows = shape_.target_per_step ? index.tokens : index.sequences;
  const Index output_cols = std::ssize(outputs) / rows;
  const Index target_cols = std::ssize(targets) / rows;
  Index known = 0;
  for (int slot = 0; slot < index.sequences; ++slot) {
    const int length = index.lengths[slot];
    const RowRange sample = samples_ != nullptr ? (*samples_)[index.ids[slot]] : RowRange();
    for (int step = shape_.target_per_step ? 0 : length - 1; step < length; ++step) {
      const Index at = shape_.target_per_step ? index.row(slot, step) : slot;
      known += add_row(sample.sequence, sample.first + step, &outputs[at * output_cols], &targets[at * target_cols]);
      if (examples_ && (step == length - 1 || samples_->window() == 0))
        examples_->add(sample.first + step, &outputs[at * output_cols]);
    }
  }
  return known;
}

// For an image, the scaling has a column a channel, and repeats.
Index RegressionScores::add_row(Index sequence, Index row, const float* outputs, const float* targets) {
  const auto id = group_of_.find(sequence);
  const Index values = shape_.target_values();
  Index known = 0;
  for (Index value = 0; value < values; ++value) {
    const double wanted = targets[value];
    if (!std::isfinite(wanted)) continue;
    const Index target = value % targets_;
    const double deviation = scaling_.deviation[target];
    const Estimate estimate(outputs + value * shape_.outputs_a_value(), shape_.quantiles);
    const double error = (estimate.point() - wanted) * deviation;
    const double change = wanted * deviation;
    const double truth =
        change + (rules_.horizon > 0 ? last_known_value(samples_->set(), rules_, row, target) - offsets_[target] : 0);
    const Sums terms{1,
                     error * error,
                     std::abs(error),
                     change * change,
                     std::abs(change),
                     truth,
                     truth * truth,
                     estimate.low() <= wanted && wanted <= estimate.high() ? 1.0 : 0.0};
    group(rules_.horizon > 0 ? value / targets_ : 0)[target] += terms;
    if (id != group_of_.end()) group(id->second)[target] += terms;
    ++known;
  }
  return known;
}

// Errors are pooled over the targets. NSE has no unit, so it is the mean of the targets' own.
NamedScores RegressionScores::scores_of(std::span<const Sums> by_target, Index first_target) const {
  constexpr double kRounding = 1e-6;  // of a standardised target in fp32
  Sums all;
  Mean nse;
  Mean naive_nse;
  for (Index target = 0; target < std::ssize(by_target); ++target) {
    const Sums& sums = by_target[target];
    all += sums;
    if (sums.count == 0) continue;
    const double variation = sums.truth_squared - sums.truth * sums.truth / sums.count;
    const double noise = kRounding * kRounding *
                         (sums.truth_squared + sums.count * std::pow(scaling_.deviation[first_target + target], 2));
    if (variation <= noise) continue;
    nse.add(1 - sums.squared / variation);
    naive_nse.add(1 - sums.naive_squared / variation);
  }
  NamedScores scores;
  scores.count = static_cast<Index>(all.count);
  if (all.count == 0) return scores;
  scores.rmse = std::sqrt(all.squared / all.count);
  scores.mae = all.absolute / all.count;
  scores.nse = nse.value();
  if (shape_.quantiles.size() > 1) scores.coverage = all.covered / all.count;
  if (rules_.horizon == 0) return scores;
  scores.naive_rmse = std::sqrt(all.naive_squared / all.count);
  scores.naive_mae = all.naive_absolute / all.count;
  scores.naive_nse = naive_nse.value();
  return scores;
}

Validation RegressionScores::finish(const World& world) {
  world.sum({&sums_.front().count, sums_.size() * sizeof(Sums) / sizeof(double)});
  Validation validation;
  std::vector<Sums> overall(targets_);
  for (Index lead = 0; lead < rules_.leads(); ++lead) {
    for (Index target = 0; target < targets_; ++target) overall[target] += group(lead)[target];
    if (rules_.horizon > 0) validation.by_lead.push_back(scores_of(group(lead)));
  }
  static_cast<Scores&>(validation) = scores_of(overall);

  Mean nse;
  for (const Index sequence : sequences_) {
    NamedScores& scores = validation.by_id.emplace_back(scores_of(group(group_of_.at(sequence))));
    scores.name = samples_->set().ids[sequence];
    if (scores.nse) nse.add(*scores.nse);
  }
  validation.mean_nse = nse.value();
  for (Index target = 0; target < targets_ && target_names_.size() > 1; ++target)
    validation.by_target.emplace_back(scores_of({&overall[target], 1}, target)).name = target_names_[target];
  for (const float quantile : shape_.quantiles) validation.quantiles.push_back(quantile_level(quantile));
  if (examples_) validation.examples = examples_->finish(world);
  return validation;
}

}  // namespace lockstep
