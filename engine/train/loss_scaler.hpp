// The host's side of dynamic loss scaling; kernels/optimizer/loss_scale.hpp has the rules. Only backward sees scaled
// gradients: they are scaled after the loss and divided again before the exchange, or by the optimizer if the exchange
// does not read them. So a loss, an exchange and an update rule need to know nothing of it.
#pragma once

#include "comm/exchange/exchange.hpp"
#include "engine/data/source.hpp"
#include "engine/layers/context.hpp"
#include "kernels/optimizer/loss_scale.hpp"

namespace lockstep {

// The scale to begin with on this data, which is the same on every rank.
float first_loss_scale(SampleSource& source);

class LossScaler : public Immovable {
 public:
  LossScaler(float first_scale, const Context& context);

  LossScale* on_device() const { return reinterpret_cast<LossScale*>(state_.data()); }

  // Returns the scale times the gradient of the outputs, in `dtype`.
  Tensor scaled(ConstMatrix gradient, DType dtype, const Context& context) const;

  // These two wait for the stream. To resume after `steps` that were not scaled, pass a scale of 0.
  ScalingProgress progress(Stream& stream) const;
  void resume(ScalingProgress progress, Index steps, Stream& stream);

 private:
  float first_scale_;
  Buffer state_;
};

// Gives `inner` the true gradients, and after a skipped step puts back the state that it describes.
std::unique_ptr<Exchange> make_unscaling_exchange(std::unique_ptr<Exchange> inner, const LossScaler& scaler,
                                                  Matrix gradients, const Context& context);

}  // namespace lockstep
