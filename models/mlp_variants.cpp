#include "models/mlp_variants.hpp"

#include <fmt/format.h>

#include "engine/train/graph_stepper.hpp"
#include "engine/train/session.hpp"
#include "kernels/mlp/fused.hpp"

namespace lockstep {
namespace {

constexpr Index kStepsALaunch = 512;  // about a millisecond on a GPU, which hides the launch and the staging

bool has_moments(const StepperPlan& plan) { return plan.options.optimizer.state_rows() > 0; }

class FusedStepper final : public Stepper {
 public:
  FusedStepper(Platform& platform, Model& model, const StepperPlan& plan)
      : Stepper(platform, model, plan),
        stager_(make_stager(platform, plan, kStepsALaunch)),
        ticks_(platform.context().buffer(sizeof(PhaseTicks))),
        shape_{.activation = MlpOptions::from(model.describe()).activation,
               .batch = stager_.most_rows(),
               .labels = plan.source->shape().task == Task::classify,
               .adam = has_moments(plan)} {
    const std::vector<NamedParameter> tensors = model.parameters().named();  // each layer's weight, then its bias
    for (std::size_t weight = 0; weight < tensors.size(); weight += 2) {
      const auto& [name, sizes, range] = tensors[weight];
      shape_.layers[shape_.depth++] = {static_cast<int>(sizes[1]), static_cast<int>(sizes[0]),
                                       static_cast<int>(range.begin),
                                       static_cast<int>(tensors[weight + 1].range.begin)};
    }
    platform.compute().zero(ticks_.data(), sizeof(PhaseTicks));
  }

  Index most_at_once() const override { return stager_.most_steps(); }

  QueuedSteps queue(Matrix losses) override {
    StagedRows staged = stager_.stage(losses.cols);
    const OptimizerOptions& options = optimizer().options();
    platform_.spans().begin(compute_, Activity::whole_steps);
    launch(FusedMlpSteps{.shape = shape_,
                         .staged = stager_.on_device(),
                         .losses = losses,
                         .weights = model_.parameters().weights(),
                         .mean = optimizer().mean(),
                         .mean_square = optimizer().mean_square(),
                         .learning_rate = options.learning_rate,
                         .schedule = options.schedule,
                         .first_update = optimizer().updates() + 1,
                         .weight_decay = options.decay(),
                         .decoupled = options.kind == OptimizerKind::adamw,
                         .max_norm = options.clip.value_or(0),
                         .first_bad_update = optimizer().alarm(),
                         .ticks = reinterpret_cast<PhaseTicks*>(ticks_.data())},
           compute_);
    optimizer().advance(losses.cols);
    return {std::move(staged.tokens), std::move(staged.work)};
  }

  // The kernel has read its own clock between the phases of every step.
  PhaseShares phase_shares() override {
    PhaseTicks ticks;
    compute_.copy(&ticks, ticks_.data(), sizeof ticks);
    compute_.synchronize();
    const auto all = static_cast<double>(ticks.forward + ticks.backward + ticks.update);
    if (all == 0) return {};
    const auto share = [all](std::uint64_t part) { return static_cast<double>(part) / all; };
    return {0, share(ticks.forward), share(ticks.backward), share(ticks.update)};
  }

 private:
  RowStager stager_;
  Buffer ticks_;
  FusedMlpShape shape_;
};

std::string why_unsupported(MlpVariant variant, Model& model, const StepperPlan& plan, const DeviceInfo& device) {
  if (variant == MlpVariant::launch) return "";
  if (std::string reason = why_staging_unsupported(plan); !reason.empty() || variant == MlpVariant::graph)
    return reason;
  if (plan.transport != nullptr) return "it is for one rank, as no exchange can run inside it";
  if (model.parameters().precision() != Precision::fp32) return "it computes only in fp32";
  if (model.data().loss != LossKind::mse) return fmt::format("it has no {} loss", name_of(model.data().loss));
  if (plan.options.optimizer.loss_scale) return "it does not scale the loss";
  return why_fused_mlp_unsupported(MlpOptions::from(model.describe()).widths, most_rows_of(*plan.source, plan.loading),
                                   has_moments(plan), device);
}

}  // namespace

MlpChoice choose_mlp_variant(std::optional<MlpVariant> wanted, Model& model, const StepperPlan& plan,
                             const DeviceInfo& device) {
  const auto why_not = [&](MlpVariant variant) { return why_unsupported(variant, model, plan, device); };
  if (wanted) {
    const std::string reason = why_not(*wanted);
    if (reason.empty()) return {*wanted};
    throw InputError(
        fmt::format("{0} {1} cannot serve this run: {2}; use {0} auto", setting::kMlpKernel, name_of(*wanted), reason));
  }
  std::string not_fused = why_not(MlpVariant::fused);
  if (not_fused.empty() && device.kind == DeviceKind::cpu) not_fused = "a CPU has no launches to save";
  if (not_fused.empty()) return {MlpVariant::fused};
  std::string not_graph = why_not(MlpVariant::graph);
  // With a mebibyte of gradients and more, hiding their exchange saves more than the launches cost.
  if (not_graph.empty() && plan.transport != nullptr && model.parameters().gradients().bytes() > kMebibyte &&
      buckets_for(model.parameters(), plan.options).size() > 1) {
    not_graph = "the exchange could not overlap its backward";
  }
  if (not_graph.empty()) return {MlpVariant::graph, "not fused: " + not_fused};
  return {MlpVariant::launch, "not graph: " + not_graph};
}

std::unique_ptr<Stepper> make_mlp_stepper(MlpVariant highest, Platform& platform, Model& model,
                                          const StepperPlan& plan) {
  const auto serves = [&](MlpVariant variant) {
    return variant <= highest && why_unsupported(variant, model, plan, platform.device().info()).empty();
  };
  if (serves(MlpVariant::fused)) return std::make_unique<FusedStepper>(platform, model, plan);
  if (serves(MlpVariant::graph)) return std::make_unique<GraphStepper>(platform, model, plan);
  StepperPlan launched = plan;
  launched.options.graphs = GraphUse::never;
  return std::make_unique<Session>(platform, model, launched);
}

}  // namespace lockstep
