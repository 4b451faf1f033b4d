#include "engine/train/memory_advice.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

constexpr Index kTrialSteps = 3;

bool fits(Platform& platform, const StepperFactory& make_stepper, const StepperPlan& plan) {
  platform.memory().flush();
  Buffer loss = platform.pinned_memory().allocate_for_host(sizeof(float));
  loss.used_on(platform.compute());
  try {
    const std::unique_ptr<Stepper> stepper = make_stepper(plan);
    for (Index step = 0; step < kTrialSteps; ++step) stepper->queue({loss.data(), DType::f32, 1, 1});
    platform.compute().synchronize();
    return true;
  } catch (const OutOfMemory&) {
    return false;
  } catch (const InputError&) {
    return false;  // a kernel that was asked for by name does not take this plan
  }
}

}  // namespace

std::string describe_shortage(const OutOfMemory& error, const ParameterStore& parameters, const StepperPlan& plan) {
  const auto mib = [](std::size_t bytes) { return static_cast<double>(bytes) / kMebibyte; };
  const std::size_t row = parameters.weights().bytes();
  const bool rounded_wire = plan.transport != nullptr && plan.options.gradient_type == DType::bf16;
  const std::size_t weights = row + parameters.rounded_weights().bytes();
  const std::size_t gradients = row + (rounded_wire ? row / 2 : 0);
  const std::size_t rest = error.statistics.live_bytes - std::min(error.statistics.live_bytes, weights + gradients);
  const std::size_t optimizer = std::min<std::size_t>(rest / row, plan.options.optimizer.state_rows()) * row;
  return fmt::format(
      "{}: {:.1f} by weights, {:.1f} by gradients, {:.1f} by the optimizer and {:.1f} by batches and activations",
      error.shortfall, mib(weights), mib(gradients), mib(optimizer), mib(rest - optimizer));
}

std::string find_what_fits(Platform& platform, const StepperFactory& make_stepper, StepperPlan plan, Index first_step) {
  platform.spans().stop();
  plan.transport = nullptr;
  plan.loading.first_step = first_step;
  plan.loading.steps = first_step + kTrialSteps;
  const Index share = ceil_div(std::ssize(plan.source->draw(first_step)), Index{plan.loading.ranks});
  int& passes = plan.loading.micro_batches;
  while (passes < share) {
    passes = static_cast<int>(std::min<Index>(2 * passes, share));
    if (!fits(platform, make_stepper, plan)) continue;
    return fmt::format("{} {} fitted when tried, and gives the same result", setting::kAccumulate, passes);
  }
  const bool had_state = plan.options.optimizer.state_rows() > 0;
  plan.options.optimizer = {.kind = OptimizerKind::sgd};
  if (had_state && fits(platform, make_stepper, plan)) {
    return fmt::format("No {0} is enough, but {1} sgd {0} {2} fitted when tried; or lower {3} or {4}",
                       setting::kAccumulate, setting::kOptimizer, passes, setting::kHidden, setting::kLayers);
  }
  return fmt::format(
      "No {} is enough; lower {} or {}, or the length or number of the samples ({}, {}), and see whether another "
      "program holds memory",
      setting::kAccumulate, setting::kHidden, setting::kLayers, setting::kWindow, setting::kBatch);
}

}  // namespace lockstep
