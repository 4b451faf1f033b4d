#include "engine/train/divergence.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "engine/train/session.hpp"
#include "kernels/reduce/reduce.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kMostNamed = 8;

// One batch of another source's samples.
class ChosenSamples final : public SourceDecorator {
 public:
  ChosenSamples(SampleSource& source, std::span<const Sample> samples) : SourceDecorator(source), samples_(samples) {}

  std::vector<Sample> draw(Index /*step*/) override { return {samples_.begin(), samples_.end()}; }

 private:
  std::span<const Sample> samples_;
};

// The failed update has ruined the weights. But a sample that overflows even under fresh ones is at fault by itself,
// and halving the batch finds it.
class CulpritSearch {
 public:
  CulpritSearch(Platform& platform, Model& model, const StepperPlan& plan)
      : platform_(platform), model_(model), plan_(plan), fresh_(model.parameters().initial_values(0)) {}

  void search(std::span<const Sample> samples, std::vector<double>& ids) {
    if (samples.empty() || ids.size() > kMostNamed || !overflows(samples)) return;
    if (samples.size() == 1) return ids.push_back(static_cast<double>(samples.front().id));
    search(samples.first(samples.size() / 2), ids);
    search(samples.subspan(samples.size() / 2), ids);
  }

 private:
  bool overflows(std::span<const Sample> samples) {
    ChosenSamples chosen(*plan_.source, samples);
    const LoaderPlan loading{
        .steps = 1, .micro_batches = plan_.loading.micro_batches, .input_type = plan_.loading.input_type};
    model_.parameters().upload(fresh_, platform_.compute());
    OptimizerOptions optimizer{.kind = OptimizerKind::sgd};
    if (platform_.precision() == Precision::fp16) optimizer.loss_scale = LossScale::kLeast;  // where no step is skipped
    Session session(platform_, model_, {&chosen, nullptr, loading, {.optimizer = optimizer}});
    const DivergenceCheck check(platform_, session.optimizer());
    session.step();
    return !check.is_sound(1, session.last_loss());
  }

  Platform& platform_;
  Model& model_;
  const StepperPlan& plan_;
  std::vector<float> fresh_;
};

std::string names_of(const std::vector<Index>& ids, const SampleSource& source, bool all_are_known) {
  std::vector<std::string> names;
  for (const Index id : std::span(ids).first(std::min(ids.size(), kMostNamed)))
    names.push_back(source.origin_of(id).name);
  const std::string count = all_are_known ? fmt::format("{} ", ids.size() - names.size()) : "";
  return fmt::format("{}{}", fmt::join(names, ", "), ids.size() > names.size() ? " and " + count + "more" : "");
}

}  // namespace

DivergenceCheck::DivergenceCheck(Platform& platform, Optimizer& optimizer)
    : platform_(platform),
      optimizer_(optimizer),
      first_bad_update_(platform.pinned_memory().allocate_for_host(sizeof(Index))) {
  first_bad_update_.used_on(platform.compute());
  optimizer.set_alarm(new (first_bad_update_.data()) Index(0));
}

// The device may already have raised the alarm for a later step.
bool DivergenceCheck::is_sound(Index step, double loss) const {
  const Index first_bad = *static_cast<const volatile Index*>(optimizer_.alarm());
  return std::isfinite(loss) && (first_bad == 0 || first_bad > step);
}

NotFinite DivergenceCheck::failure(Index step, double loss) const {
  if (std::isfinite(loss) && optimizer_.scaler() != nullptr) {
    return {fmt::format("the gradient at step {} is not finite even at the smallest loss scale", step), step};
  }
  if (std::isfinite(loss)) return {fmt::format("the norm of the gradient at step {} is not finite", step), step};
  return {fmt::format("the loss at step {} is not finite ({})", step, std::isnan(loss) ? "NaN" : "infinite"), step};
}

void DivergenceCheck::check_weights(const ParameterStore& parameters, Index step) const {
  const Tensor squares = platform_.context().tensor(DType::f32, 1, 1);
  launch(SumOfSquares{parameters.weights(), squares.view().at<float>()}, platform_.compute());
  if (std::isfinite(download<float>(squares, platform_.compute()).front())) return;
  throw NotFinite(fmt::format("the weights overflowed at step {}", step), step);
}

std::string blame_samples(Platform& platform, Model& model, const StepperPlan& plan, Index step) {
  const World& world = platform.world();
  const std::vector<Sample> batch = plan.source->draw(std::max<Index>(step - 1, 0));
  std::vector<Sample> own;
  for (std::size_t i = world.rank(); i < batch.size(); i += world.size()) own.push_back(batch[i]);

  platform.spans().stop();
  std::vector<double> found;
  try {
    CulpritSearch(platform, model, plan).search(own, found);
  } catch (const OutOfMemory&) {
    // The whole batch is named instead.
  }
  found.resize(kMostNamed + 1, -1);

  std::vector<Index> ids;
  for (const double id : world.gather(found)) {
    if (id >= 0) ids.push_back(static_cast<Index>(id));
  }
  std::ranges::sort(ids);
  const std::string range =
      platform.precision() == Precision::fp16
          ? fmt::format(". fp16 holds values only up to 65,504, and {} fp32 has no such limit", setting::kPrecision)
          : "";
  if (!ids.empty()) {
    return fmt::format(
        "It comes from {}, whose values overflow even under fresh weights; correct the data, or scale it down{}",
        names_of(ids, *plan.source, false), range);
  }
  for (const Sample& sample : batch) ids.push_back(sample.id);
  return fmt::format(
      "That step's batch was {}. None of them overflows by itself, so training has diverged; lower {}, or limit the "
      "gradient with {}{}",
      names_of(ids, *plan.source, true), setting::kLr, setting::kClip, range);
}

}  // namespace lockstep
