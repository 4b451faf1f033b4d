#pragma once

#include "kernels/optimizer/loss_scale.hpp"

namespace lockstep {

// How far a run has come. Batches, dropout and the learning rate are functions of the seed and the step, so `step` is
// also the position in the data and in the schedule, on any number of ranks.
struct RunPosition {
  Index step = 0;  // how many are done
  Index tokens = 0;
  double loss = 0;  // of that step

  // Early stopping.
  Index best_step = 0;  // 0 until the first validation
  double best_loss = 0;
  Index epochs_since_best = 0;

  ScalingProgress scaling;

  bool operator==(const RunPosition&) const = default;
};

}  // namespace lockstep
