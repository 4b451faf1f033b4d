// For a model whose LSTMs were told to use a slower kernel: the same model on the fastest, for the diagnosis to time.
#pragma once

#include "engine/train/trainer.hpp"

namespace lockstep {

// The copy is made only if the diagnosis asks for it.
template <class Recurrent, class Options>
FasterKernel faster_lstm_kernel(Recurrent& model, Options options, const DataShape& shape, Platform& platform) {
  if (!model.has_a_faster_kernel()) return {};
  options.kernel.reset();
  return {{"--lstm-kernel", "auto"},
          [&model, &platform, options, shape, copy = std::shared_ptr<Recurrent>()](const StepperPlan& plan) mutable {
            copy = std::make_shared<Recurrent>(options, shape, platform);
            copy->parameters().upload(download<float>(model.parameters().weights(), platform.compute()),
                                      platform.compute());
            return std::make_unique<Trainer>(platform, *copy, plan);
          }};
}

}  // namespace lockstep
