#pragma once

#include <functional>
#include <map>
#include <memory>

#include "engine/data/batch.hpp"
#include "engine/layers/context.hpp"
#include "engine/memory/parameter_store.hpp"

namespace lockstep {

// There is no autograd. A model's forward returns a subclass of this with whatever its backward will need.
struct ForwardPass : Immovable {
  Tensor outputs;  // fp32, a row a target
};

using GradientReady = std::function<void(ParameterRange)>;

class Model : public Immovable {
 public:
  virtual ParameterStore& parameters() = 0;
  virtual std::unique_ptr<ForwardPass> forward(const Batch& batch, const Context& context) = 0;
  // Calls `ready` for each layer, last first, as soon as the work for its gradients is queued.
  virtual void backward(const Batch& batch, ForwardPass& pass, ConstMatrix d_outputs, const Context& context,
                        const GradientReady& ready) = 0;
  // What it takes to build this model again, for the saved file.
  virtual std::map<std::string, std::string> describe() const = 0;
};

}  // namespace lockstep
