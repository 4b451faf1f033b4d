#include "engine/train/optimizer.hpp"

#include "engine/layers/background.hpp"
#include "kernels/convert/convert.hpp"
#include "kernels/reduce/reduce.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

Optimizer::Optimizer(const OptimizerOptions& options, ParameterStore& parameters, const Context& context,
                     std::vector<ParameterRange> shards)
    : options_(options), parameters_(parameters), shards_(std::move(shards)) {
  if (!shards_.empty() && options.rule && !options.rule->elementwise()) {
    throw InputError(
        fmt::format("the optimizer {} is not marked as elementwise, so it cannot be sharded; use {} allreduce",
                    options.name(), setting::kExchange));
  }
  if (shards_.empty()) shards_ = {{0, parameters.weights().cols}};
  Index size = 0;
  for (const ParameterRange& shard : shards_) state_offsets_.push_back(std::exchange(size, size + shard.size()));
  size = std::max<Index>(size, 1);  // a rank among very many may own nothing

  if (options.loss_scale) scaler_ = std::make_unique<LossScaler>(*options.loss_scale, context);
  if (options.rule && scaler_) before_rule_ = context.tensor(DType::f32, 1 + options.state_rows(), size);
  if (options.clip || scaler_) squared_norm_ = context.tensor(DType::f32, 1, 1);
  if (options.rule) clipped_ = context.tensor(DType::f32, 1, size);
  require(options.state_rows() <= std::ssize(state_), "an optimizer has at most two rows of state");
  for (int row = 0; row < options.state_rows(); ++row) {
    const Matrix values = state_.at(row) = context.tensor(DType::f32, 1, size);
    context.stream.zero(values.data, values.bytes());
  }
}

void Optimizer::update(Stream& stream) {
  require(shards_.front().size() == parameters_.weights().cols, "a sharded optimizer is updated shard by shard");
  if (spans_ != nullptr) spans_->begin(stream, Activity::optimizer);
  float* const squared_norm = squared_norm_.view().at<float>();
  const Matrix gradients = parameters_.gradients();
  if (unscales_) {
    launch(Rescale{gradients, gradients, scaler_->on_device(), /*divides=*/true, squared_norm}, stream);
  } else if (clips()) {
    launch(SumOfSquares{gradients, squared_norm}, stream);
  }
  const Index number = updates_ + 1;
  // Later layers lie first in the weights. A late part's alarm is for the step in which it runs.
  const auto range_of = [&](std::size_t part) {
    const auto end_of = [&](std::size_t late) {
      return late < late_layers_.size() ? parameters_.layer_range(late_layers_[late]).end : 0;
    };
    return ParameterRange{end_of(part), part == 0 ? parameters_.weights().cols : end_of(part - 1)};
  };
  apply(range_of(0), range_of(0).begin, number, squared_norm, {first_bad_update_, number}, stream);
  for (std::size_t late = 0; late < late_layers_.size(); ++late) {
    const auto job = [this, range = range_of(late + 1), number, squared_norm](Stream& on) {
      apply(range, range.begin, number, squared_norm, {first_bad_update_, number + 1}, on);
    };
    background_->hold(job, late_layers_[late]);
  }
  if (scaler_) return end_update(squared_norm, stream);
  ++updates_;
}

// The loss scale changes straight after an update, and a rule may read any of the weights.
void Optimizer::update_late(std::vector<int> layers, BackgroundWork& background) {
  constexpr Index kFewestWeights = Index{1} << 19;  // a smaller part is done before a job could start
  if (scaler_ || options_.rule || shards_.front().size() != parameters_.weights().cols) return;
  std::erase_if(layers, [&](int layer) { return parameters_.layer_range(layer).size() < kFewestWeights; });
  late_layers_ = std::move(layers);
  background_ = &background;
}

// One rank's alarm would stop that rank alone, so the norm raises it instead, on all of them.
void Optimizer::update_shard(std::size_t shard, const float* squared_norm, Stream& stream) {
  if (shards_.at(shard).size() > 0)
    apply(shards_[shard], state_offsets_[shard], updates_ + 1, squared_norm, {}, stream);
}

void Optimizer::end_update(const float* squared_norm, Stream& stream) {
  const GradientAlarm alarm{first_bad_update_, ++updates_};
  if (scaler_) return launch(AdjustLossScale{scaler_->on_device(), squared_norm, alarm}, stream);
  launch(CheckNorm{squared_norm, alarm}, stream);
}

void Optimizer::apply(ParameterRange range, Index state_offset, Index number, const float* squared_norm,
                      GradientAlarm alarm, Stream& stream) const {
  const auto part = [&](Matrix row, Index first) { return row.present() ? row.col_range(first, range.size()) : row; };
  const Index first = range.begin;
  const WeightUpdate update{.weights = part(parameters_.weights(), first),
                            .gradients = part(parameters_.gradients(), first),
                            .rounded_weights = part(parameters_.rounded_weights(), first),
                            .clipping = options_.clip ? Clipping{squared_norm, *options_.clip} : Clipping{},
                            .learning_rate = options_.learning_rate_at(number),
                            .weight_decay = options_.decay(),
                            .alarm = alarm,
                            .unless_overflowed = scaler_ ? squared_norm : nullptr};
  const std::array state{part(mean(), state_offset), part(mean_square(), state_offset)};
  if (options_.rule) return apply_rule(update, state, stream);
  if (options_.kind == OptimizerKind::sgd) return launch(SgdStep{update}, stream);
  launch(AdamStep{update, state[0], state[1], options_.kind == OptimizerKind::adamw, number,
                  scaler_ ? &scaler_->on_device()->next_bias : nullptr},
         stream);
}

// The built-in kernels clip, watch for bad gradients and round the weights as they go. For a rule these are extra
// passes.
void Optimizer::apply_rule(const WeightUpdate& update, const std::array<Matrix, 2>& state, Stream& stream) const {
  const Matrix clipped = clipped_.view().col_range(0, update.weights.cols);
  stream.zero(clipped.data, clipped.bytes());
  // A step from zero at a rate of -1 ends at the clipped gradient.
  launch(SgdStep{{.weights = clipped,
                  .gradients = update.gradients,
                  .clipping = update.clipping,
                  .learning_rate = -1,
                  .alarm = update.alarm,
                  .unless_overflowed = update.unless_overflowed}},
         stream);
  // A rule cannot be told to skip a step, so its work is undone instead.
  const std::array changed{update.weights, state[0], state[1]};
  const Matrix before = before_rule_;
  const auto before_of = [&](Index row) { return before.row_range(row, 1).col_range(0, clipped.cols); };
  for (Index row = 0; row < before.rows; ++row) launch(Convert{.from = changed.at(row), .to = before_of(row)}, stream);
  options_.rule->update({update.weights, clipped, state, update.learning_rate, update.weight_decay, updates_ + 1},
                        stream);
  for (Index row = 0; row < before.rows; ++row) {
    launch(RollBack{before_of(row), changed.at(row), update.unless_overflowed}, stream);
  }
  if (update.rounded_weights.present()) launch(Convert{.from = update.weights, .to = update.rounded_weights}, stream);
}

}  // namespace lockstep
