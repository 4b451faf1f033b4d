#include "engine/train/loss_scaler.hpp"

#include <algorithm>
#include <bit>

#include "kernels/convert/convert.hpp"

namespace lockstep {
namespace {

class UnscalingExchange final : public Exchange {
 public:
  UnscalingExchange(std::unique_ptr<Exchange> inner, const LossScale* scale, Matrix gradients, const Context& context)
      : inner_(std::move(inner)), scale_(scale), gradients_(gradients) {
    for (const ExchangeTensor& tensor : inner_->describe().state) {
      state_.push_back({tensor.values, context.tensor(DType::f32, tensor.values.rows, tensor.values.cols)});
    }
  }

  void sum_loss(Matrix loss, Stream& compute) override {
    for (const Kept& each : state_) launch(Convert{.from = each.values, .to = each.before}, compute);
    inner_->sum_loss(loss, compute);
  }

  void submit(ParameterRange ready, Stream& compute) override {
    const Matrix part = gradients_.col_range(ready.begin, ready.size());
    launch(Rescale{.from = part, .to = part, .state = scale_, .divides = true}, compute);
    inner_->submit(ready, compute);
  }

  void update(WeightUpdater& optimizer, Stream& compute) override {
    inner_->update(optimizer, compute);
    for (const Kept& each : state_) launch(RollBack{each.before, each.values, &scale_->squared_norm}, compute);
  }

  ExchangeDescription describe() const override { return inner_->describe(); }
  void connect(ShardUpdater& optimizer) override { inner_->connect(optimizer); }
  void gather_weights(Stream& compute) override { inner_->gather_weights(compute); }

 private:
  struct Kept {
    Matrix values;
    Tensor before;
  };

  std::unique_ptr<Exchange> inner_;
  const LossScale* scale_;
  Matrix gradients_;
  std::vector<Kept> state_;
};

}  // namespace

// The loss is a mean over n values, so an output's gradient is about its error over n. PyTorch's 65,536 would leave
// that too small for a large n, and too large for a small one.
float first_loss_scale(SampleSource& source) {
  constexpr std::uint64_t kUsual = 65536;
  constexpr std::uint64_t kMostGain = 256;
  const Index values = source.count_targets(source.draw(0)) * source.shape().outputs_a_value();
  const std::uint64_t least = std::bit_floor(std::max<std::uint64_t>(values, 1));
  return static_cast<float>(std::clamp(kUsual, least, kMostGain * least));
}

LossScaler::LossScaler(float first_scale, const Context& context)
    : first_scale_(first_scale), state_(context.buffer(sizeof(LossScale))) {
  require(first_scale >= LossScale::kLeast && first_scale <= LossScale::kMost, "a loss scale is from 2^-10 to 2^120");
  resume({}, 0, context.stream);
}

Tensor LossScaler::scaled(ConstMatrix gradient, DType dtype, const Context& context) const {
  Tensor result = context.tensor(dtype, gradient.rows, gradient.cols);
  launch(Rescale{.from = gradient, .to = result, .state = on_device()}, context.stream);
  return result;
}

ScalingProgress LossScaler::progress(Stream& stream) const {
  LossScale state;
  stream.copy(&state, on_device(), sizeof state);
  stream.synchronize();
  return state.progress;
}

void LossScaler::resume(ScalingProgress progress, Index steps, Stream& stream) {
  if (progress.scale == 0) progress.scale = first_scale_;
  const Index updates = steps - progress.skipped_steps;
  const LossScale state{progress, updates, AdamBias::of(updates + 1)};
  stream.copy(on_device(), &state, sizeof state);
  stream.synchronize();
}

std::unique_ptr<Exchange> make_unscaling_exchange(std::unique_ptr<Exchange> inner, const LossScaler& scaler,
                                                  Matrix gradients, const Context& context) {
  return std::make_unique<UnscalingExchange>(std::move(inner), scaler.on_device(), gradients, context);
}

}  // namespace lockstep
