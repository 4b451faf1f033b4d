// Three ways to queue an MLP's steps. They give the same result to rounding; each leaves the host less to do.
#pragma once

#include "engine/train/stepper.hpp"
#include "models/mlp.hpp"

namespace lockstep {

enum class MlpVariant { launch, graph, fused };

constexpr const char* name_of(MlpVariant variant) {
  return variant == MlpVariant::launch ? "launch" : variant == MlpVariant::graph ? "graph" : "fused";
}

struct MlpChoice {
  MlpVariant variant = MlpVariant::launch;
  std::string why_not_faster;  // empty if the variant was asked for, or is the fastest
};

// The fastest variant that follows all of the plan. Throws an InputError if one is `wanted` and cannot.
MlpChoice choose_mlp_variant(std::optional<MlpVariant> wanted, Model& model, const StepperPlan& plan,
                             const DeviceInfo& device);

// Takes a slower variant if `highest` cannot follow this plan.
std::unique_ptr<Stepper> make_mlp_stepper(MlpVariant highest, Platform& platform, Model& model,
                                          const StepperPlan& plan);

}  // namespace lockstep
