#include "models/mlp_variants.hpp"

#include <fmt/format.h>

#include "engine/train/graph_stepper.hpp"
#include "engine/train/trainer.hpp"
#include "kernels/mlp/fused.hpp"

namespace lockstep {
namespace {

constexpr Index kStepsALaunch = 512;  // about a millisecond on a GPU, which hides the launch and the staging

bool has_moments(const StepperPlan& plan) { return plan.options.optimizer.kind != OptimizerKind::sgd; }

class FusedStepper final : public Stepper {
 public:
  FusedStepper(Platform& platform, MlpModel& model, const StepperPlan& plan)
      : platform_(platform),
        parameters_(model.parameters()),
        buckets_(buckets_for(parameters_, plan.options)),
        stager_(make_stager(platform, plan, kStepsALaunch)),
        optimizer_(plan.options.optimizer, parameters_, platform.context()),
        ticks_(platform.context().buffer(sizeof(PhaseTicks))),
        shape_{.activation = model.options().activation,
               .batch = stager_.most_rows(),
               .labels = plan.source->shape().task == Task::classify,
               .adam = has_moments(plan)} {
    for (const Linear& layer : model.layers()) {
      const ConstMatrix weight = parameters_.master(layer.weight());
      shape_.layers[shape_.depth++] = {static_cast<int>(weight.cols), static_cast<int>(weight.rows),
                                       static_cast<int>(parameters_.offset(layer.weight())),
                                       static_cast<int>(parameters_.offset(layer.bias()))};
    }
    platform.compute().zero(ticks_.data(), sizeof(PhaseTicks));
  }

  Index most_at_once() const override { return stager_.most_steps(); }
  Optimizer& optimizer() override { return optimizer_; }
  std::vector<ParameterRange> buckets() const override { return buckets_; }

  QueuedSteps queue(Matrix losses) override {
    StagedRows staged = stager_.stage(losses.cols);
    const OptimizerOptions& options = optimizer_.options();
    platform_.spans().begin(platform_.compute(), Activity::whole_steps);
    launch(FusedMlpSteps{.shape = shape_,
                         .staged = stager_.on_device(),
                         .losses = losses,
                         .weights = parameters_.weights(),
                         .mean = optimizer_.mean(),
                         .mean_square = optimizer_.mean_square(),
                         .learning_rate = options.learning_rate,
                         .schedule = options.schedule,
                         .first_update = optimizer_.updates() + 1,
                         .weight_decay = options.decay(),
                         .decoupled = options.kind == OptimizerKind::adamw,
                         .max_norm = options.clip.value_or(0),
                         .first_bad_update = optimizer_.alarm(),
                         .ticks = reinterpret_cast<PhaseTicks*>(ticks_.data())},
           platform_.compute());
    optimizer_.advance(losses.cols);
    return {std::move(staged.tokens), std::move(staged.work)};
  }

  // The kernel has read its own clock between the phases of every step.
  PhaseShares phase_shares() override {
    PhaseTicks ticks;
    platform_.compute().copy(&ticks, ticks_.data(), sizeof ticks);
    platform_.compute().synchronize();
    const auto all = static_cast<double>(ticks.forward + ticks.backward + ticks.update);
    if (all == 0) return {};
    const auto share = [all](std::uint64_t part) { return static_cast<double>(part) / all; };
    return {0, share(ticks.forward), share(ticks.backward), share(ticks.update)};
  }

 private:
  Platform& platform_;
  ParameterStore& parameters_;
  std::vector<ParameterRange> buckets_;
  RowStager stager_;
  Optimizer optimizer_;
  Buffer ticks_;
  FusedMlpShape shape_;
};

std::string refusal(MlpVariant variant, MlpModel& model, const StepperPlan& plan, const DeviceInfo& device) {
  if (variant == MlpVariant::launch) return "";
  if (std::string reason = why_staging_unsupported(plan); !reason.empty() || variant == MlpVariant::graph)
    return reason;
  if (plan.transport != nullptr) return "it is for one rank, as no exchange can run inside it";
  if (model.parameters().precision() != Precision::fp32) return "it computes only in fp32";
  return why_fused_mlp_unsupported(model.options().widths, most_rows_of(*plan.source, plan.loading),
                                   has_moments(plan), device);
}

}  // namespace

MlpChoice choose_mlp_variant(std::optional<MlpVariant> wanted, MlpModel& model, const StepperPlan& plan,
                             const DeviceInfo& device, bool raw_allocation) {
  const auto refusal_of = [&](MlpVariant variant) {
    return raw_allocation && variant != MlpVariant::launch ? "it would ignore --raw-allocation"
                                                           : refusal(variant, model, plan, device);
  };
  if (wanted) {
    const std::string reason = refusal_of(*wanted);
    if (reason.empty()) return {*wanted};
    throw InputError(
        fmt::format("--mlp-kernel {} cannot serve this run: {}; use --mlp-kernel auto", name_of(*wanted), reason));
  }
  std::string not_fused = refusal_of(MlpVariant::fused);
  if (not_fused.empty() && device.kind == DeviceKind::cpu) not_fused = "a CPU has no launches to save";
  if (not_fused.empty()) return {MlpVariant::fused};
  std::string not_graph = refusal_of(MlpVariant::graph);
  // With a mebibyte of gradients and more, hiding their exchange saves more than the launches cost.
  if (not_graph.empty() && plan.transport != nullptr && model.parameters().gradients().bytes() > kMebibyte &&
      buckets_for(model.parameters(), plan.options).size() > 1) {
    not_graph = "the exchange could not overlap its backward";
  }
  if (not_graph.empty()) return {MlpVariant::graph, "not fused: " + not_fused};
  return {MlpVariant::launch, "not graph: " + not_graph};
}

std::unique_ptr<Stepper> make_mlp_stepper(MlpVariant highest, Platform& platform, MlpModel& model,
                                          const StepperPlan& plan) {
  const auto serves = [&](MlpVariant variant) {
    return variant <= highest && refusal(variant, model, plan, platform.device().info()).empty();
  };
  if (serves(MlpVariant::fused)) return std::make_unique<FusedStepper>(platform, model, plan);
  if (serves(MlpVariant::graph)) return std::make_unique<GraphStepper>(platform, model, plan);
  return std::make_unique<Trainer>(platform, model, plan);
}

}  // namespace lockstep
