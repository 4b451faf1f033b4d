// Three ways to queue an MLP's steps. They give the same result to rounding; each leaves the host less to do.
#pragma once

#include "engine/train/stepper.hpp"
#include "models/mlp.hpp"

namespace lockstep {

enum class MlpRung { launch, graph, fused };

constexpr const char* name_of(MlpRung rung) {
  return rung == MlpRung::launch ? "launch" : rung == MlpRung::graph ? "graph" : "fused";
}

struct MlpChoice {
  MlpRung rung = MlpRung::launch;
  std::string why_not_faster;  // empty if the rung was asked for, or is the top one
};

// The fastest rung that follows all of the plan. Throws an InputError if one is `wanted` and cannot.
MlpChoice choose_mlp_rung(std::optional<MlpRung> wanted, MlpModel& model, const StepperPlan& plan,
                          const DeviceInfo& device, bool raw_allocation = false);

// Takes a lower rung if `highest` cannot follow this plan.
std::unique_ptr<Stepper> make_mlp_stepper(MlpRung highest, Platform& platform, MlpModel& model,
                                          const StepperPlan& plan);

}  // namespace lockstep
