// Many whole training steps of a small MLP in one launch: forward, loss, backward and update, each on a fresh batch.
//
// The network is so small that a launch, or a trip to the GPU's memory, costs more than its arithmetic. So one block
// keeps the weights, gradients, optimizer state and activations in shared memory from the first step to the last, and a
// barrier takes the place of each launch. That uses one multiprocessor of the GPU, and is bound by its latencies.
//
// The steps are written once, in fused_steps.hpp. On a CPU one thread runs them, more slowly than Eigen's products do,
// so that a machine with no GPU can test them.
#pragma once

#include <span>
#include <string>

#include "kernels/activation/activation.hpp"
#include "kernels/mlp/staged.hpp"
#include "kernels/optimizer/optimizer.hpp"
#include "kernels/optimizer/schedule.hpp"

namespace lockstep {

struct FusedLayer {
  int inputs = 0;
  int outputs = 0;
  // Where its parameters begin in the flat rows.
  int weight_at = 0;
  int bias_at = 0;
};

struct FusedMlpShape {
  static constexpr int kMostLayers = 8;

  int depth = 0;
  FusedLayer layers[kMostLayers];
  Activation activation = Activation::none;
  int batch = 0;        // the most rows of a step
  bool labels = false;  // cross-entropy, not mean squared error
  bool adam = false;
};

// The time that the steps spent in each phase, in the device's own unit.
struct PhaseTicks {
  std::uint64_t forward = 0;
  std::uint64_t backward = 0;
  std::uint64_t update = 0;
};

// Everything is fp32.
struct FusedMlpSteps {
  FusedMlpShape shape;
  StagedBatches staged;
  Matrix losses;  // one column for each step; may be pinned memory
  Matrix weights;
  Matrix mean;  // Adam's moments, laid out like the weights
  Matrix mean_square;

  float learning_rate = 0;
  Schedule schedule;
  Index first_update = 1;
  float weight_decay = 0;
  bool decoupled = false;
  float max_norm = 0;                 // 0 turns clipping off
  Index* first_bad_update = nullptr;  // optional: see GradientAlarm
  PhaseTicks* ticks = nullptr;        // optional: the kernel adds to it

  void validate() const {
    require(shape.depth > 0 && shape.depth <= FusedMlpShape::kMostLayers && shape.batch > 0 && losses.cols > 0,
            "FusedMlpSteps: there are layers, rows and steps");
    require(staged.inputs.dtype == DType::f32 && staged.inputs.cols == shape.layers[0].inputs &&
                staged.targets.cols == (shape.labels ? 1 : shape.layers[shape.depth - 1].outputs),
            "FusedMlpSteps: the batches fit the network");
    require(!shape.adam || (mean.same_shape(weights) && mean_square.same_shape(weights)),
            "FusedMlpSteps: the moments match the weights");
  }
};

// Says why the kernel cannot run a network of these widths, from inputs to outputs. It is empty if the kernel can.
std::string why_fused_mlp_unsupported(std::span<const Index> widths, Index batch, bool adam, const DeviceInfo& device);

void run_on_cpu(const FusedMlpSteps& op, int threads);
void run_on_cuda(const FusedMlpSteps& op, CudaStream& stream);

}  // namespace lockstep
