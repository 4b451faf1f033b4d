#pragma once

#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

// Runs the model on this rank's share of one epoch of the source, without training. `take` gets each batch in turn
// with its outputs, which are fp32 and on the device.
inline void infer(Platform& platform, const Model& model, SampleSource& source, int micro_batches,
                  const std::function<void(const Batch&, ConstMatrix outputs)>& take) {
  Loader loader = platform.loader(source, platform.loader_plan(source.steps_per_epoch(), micro_batches));
  for (Index step = 0; step < source.steps_per_epoch(); ++step) {
    const StepBatches batches = loader.next();
    for (const Batch& batch : batches.micro_batches) take(batch, model.forward(batch, platform.context()).y);
  }
}

}  // namespace lockstep
