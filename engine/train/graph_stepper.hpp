// Records a step once and replays it, so the host pays for one launch where a Session pays for a dozen. It serves any
// model whose samples are rows, since then a step's launches depend on nothing but the number of rows.
//
// Plain SGD on one rank is recorded whole, several steps to a graph. Otherwise the graph ends with backward: the
// exchange needs the host, and Adam's scalars and a schedule's rate change with each step.
#pragma once

#include <map>

#include "engine/data/feed/row_stager.hpp"
#include "engine/train/stepper.hpp"
#include "kernels/graph/graph.hpp"

namespace lockstep {

// Why a stepper on staged rows would ignore part of the plan; empty if it would not.
std::string why_staging_unsupported(const StepperPlan& plan);
RowStager make_stager(Platform& platform, const StepperPlan& plan, Index most_steps);

class GraphStepper final : public Stepper {
 public:
  GraphStepper(Platform& platform, Model& model, const StepperPlan& plan);
  ~GraphStepper() override;

  Index most_at_once() const override { return stager_.most_steps(); }
  QueuedSteps queue(Matrix losses) override;
  PhaseShares phase_shares() override;

 private:
  enum class Phase { input, forward, backward, update };

  // A graph keeps the addresses of tensors that the host has long freed, so nothing else may be given their memory.
  class PrivateMemory;

  void queue_whole_steps(std::span<const StagedStep> steps);
  void queue_step_in_parts(StagedStep step);
  Graph& graph_for(StagedStep step, int repeats);
  void launch_step(StagedStep step, Phase last, Optimizer& updater, Stream& stream);
  StagedProgress* progress() const { return reinterpret_cast<StagedProgress*>(progress_.data()); }
  EndStagedStep end_of_step() const;
  bool update_has_a_span() const { return !whole_ && most_at_once() == 1; }

  bool whole_;
  RowStager stager_;
  Buffer progress_;
  Tensor losses_;
  std::optional<Optimizer> recorded_optimizer_;  // if steps are recorded whole; plain SGD has no state to share
  std::unique_ptr<PrivateMemory> private_;
  std::map<std::array<int, 3>, std::unique_ptr<Graph>> graphs_;  // by rows, global rows and repeats
  StagedStep timed_step_;                                        // the first of those now staged
};

}  // namespace lockstep
