// The fused MLP's steps, for a team of threads that share one block of memory. A Team has:
//
//   thread(), size()       its number and theirs
//   sync()                 a barrier
//   fetch(to, from)        starts to copy one value into the team's memory; await_fetches() ends this thread's copies
//   add_shares(...)        for a product whose sums are split (tiles.hpp)
//   sum(values, count)     all threads of a warp call it, and all get the sum
//   in_last_warp(), now()
//
// Rows and columns that only pad a tile get a gradient of zero, so they never reach a weight.
#pragma once

#include "kernels/mlp/fused_loss.hpp"
#include "kernels/mlp/fused_plan.hpp"

namespace lockstep::mlp {

template <class Team>
class FusedSteps {
 public:
  LOCKSTEP_HOST_DEVICE FusedSteps(const FusedMlpSteps& op, const FusedPlan& plan, Four* memory)
      : op_(op), shape_(op.shape), plan_(plan), memory_(memory) {}

  LOCKSTEP_HOST_DEVICE void run(const UpdateRule* rules) const {
    const int steps = static_cast<int>(op_.losses.cols);
    StagedStep batch = op_.staged.steps[0];
    StagedStep next = op_.staged.steps[steps > 1 ? 1 : 0];
    set_up(batch);
    PhaseTicks ticks;
    for (int step = 0; step < steps; ++step) {
      // All that comes from the GPU's memory is asked for long before it is used.
      const auto began = team_.now();
      const int half = step % 2 * plan_.batch_pitch;
      const UpdateRule rule = rules[step];
      const StagedStep after_next = op_.staged.steps[step + 2 < steps ? step + 2 : step];
      if (step + 1 < steps) fetch(next, plan_.batch_pitch - half);

      for (int depth = 0; depth < shape_.depth; ++depth) forward(depth, half);
      const float scale = 1 / static_cast<float>(batch.global_rows * plan_.target_cols.divisor);
      apply_loss(batch.rows, scale, half);
      const auto forward_ended = team_.now();
      for (int depth = shape_.depth - 1; depth >= 0; --depth) backward(depth, half);
      const auto backward_ended = team_.now();
      update(rule, op_.first_update + step);
      if (team_.in_last_warp()) {
        const float loss = scale * team_.sum(floats(plan_.row_losses), batch.rows);
        if (team_.thread() == team_.size() - 1) *op_.losses.at<float>(0, step) = loss;
      }
      team_.await_fetches();
      team_.sync();

      batch = next;
      next = after_next;
      ticks.forward += forward_ended - began;
      ticks.backward += backward_ended - forward_ended;
      ticks.update += team_.now() - backward_ended;
    }
    for_each_parameter([](float& ours, float& flat) { flat = ours; });
    if (op_.ticks == nullptr || team_.thread() != 0) return;
    *op_.ticks = {op_.ticks->forward + ticks.forward, op_.ticks->backward + ticks.backward,
                  op_.ticks->update + ticks.update};
  }

 private:
  LOCKSTEP_HOST_DEVICE float* floats(int at) const { return reinterpret_cast<float*>(memory_ + at); }

  LOCKSTEP_HOST_DEVICE void set_up(StagedStep first) const {
    for (int at = team_.thread(); at < plan_.size; at += team_.size()) memory_[at] = {};
    team_.sync();
    for_each_parameter([](float& ours, float& flat) { ours = flat; });
    for (int row = team_.thread(); row < shape_.batch; row += team_.size()) {
      for (int depth = 0; depth < shape_.depth; ++depth) {
        plan_.layers[depth].forward.a.element(memory_, row, shape_.layers[depth].inputs) = 1;
      }
      plan_.inputs.element(memory_ + plan_.batch_pitch, row, shape_.layers[0].inputs) = 1;
    }
    fetch(first, 0);
    team_.await_fetches();
    team_.sync();
  }

  // Pairs each weight and moment with its place in the flat rows.
  template <class Visit>
  LOCKSTEP_HOST_DEVICE void for_each_parameter(const Visit& visit) const {
    for (int depth = 0; depth < shape_.depth; ++depth) {
      const FusedLayer layer = shape_.layers[depth];
      const Tiled weights = plan_.layers[depth].forward.b;
      for (int item = team_.thread(); item < layer.outputs * (layer.inputs + 1); item += team_.size()) {
        const int row = item / (layer.inputs + 1);
        const int col = item % (layer.inputs + 1);
        const int at = col < layer.inputs ? layer.weight_at + row * layer.inputs + col : layer.bias_at + row;
        visit(weights.element(memory_, row, col), *op_.weights.at<float>(0, at));
        if (!shape_.adam) continue;
        visit(weights.element(memory_ + 2 * plan_.parameters, row, col), *op_.mean.at<float>(0, at));
        visit(weights.element(memory_ + 3 * plan_.parameters, row, col), *op_.mean_square.at<float>(0, at));
      }
    }
  }

  LOCKSTEP_HOST_DEVICE void fetch(StagedStep batch, int half) const {
    const auto rows_of = [&](ConstMatrix from, const Tiled& to, Divisor cols, int first) {
      const float* values = from.at<float>(batch.first_row);
      for (int item = first; item < batch.rows * cols.divisor; item += team_.size()) {
        const int row = cols.quotient(item);
        team_.fetch(&to.element(memory_ + half, row, item - row * cols.divisor), values + item);
      }
    };
    rows_of(op_.staged.inputs, plan_.inputs, plan_.input_cols, team_.thread());
    rows_of(op_.staged.targets, plan_.targets, plan_.target_cols, team_.size() - 1 - team_.thread());
  }

  LOCKSTEP_HOST_DEVICE void forward(int depth, int half) const {
    Product product = plan_.layers[depth].forward;
    if (depth == 0) product.a.begin += half;
    const Activation activation = depth + 1 < shape_.depth ? shape_.activation : Activation::none;
    const int outputs = shape_.layers[depth].outputs;
    multiply<false, true>(team_, memory_, product, [&](Four& output, int col, Four sums) {
      if (activation != Activation::none) {
        for (int i = 0; i < kSide; ++i) sums[i] = activate(activation, sums[i]);
      }
      if (col + kSide > outputs) {
        for (int i = 0; i < kSide; ++i) sums[i] = col + i < outputs ? sums[i] : col + i == outputs ? 1 : 0;
      }
      output = sums;
    });
    team_.sync();
  }

  // Turns the outputs into their gradient, a thread a row.
  LOCKSTEP_HOST_DEVICE void apply_loss(int rows, float scale, int half) const {
    const Tiled outputs = plan_.layers[shape_.depth - 1].forward.c;
    const int cols = shape_.layers[shape_.depth - 1].outputs;
    for (int row = team_.thread(); row < round_up(shape_.batch, kSide); row += team_.size()) {
      const OutputRow output{memory_ + outputs.four(row, 0), memory_ + half + plan_.targets.four(row, 0), cols, scale};
      floats(plan_.row_losses)[row] = row >= rows     ? output.clear()
                                      : shape_.labels ? output.cross_entropy()
                                                      : output.squared_error();
    }
    team_.sync();
  }

  LOCKSTEP_HOST_DEVICE void backward(int depth, int half) const {
    Product product = plan_.layers[depth].d_weights;
    if (depth == 0) product.b.begin += half;
    multiply<true, false>(team_, memory_, product, [](Four& gradient, int /*col*/, Four sums) { gradient = sums; });
    team_.sync();
    if (depth == 0) return;

    const Activation activation = shape_.activation;
    const int inputs = shape_.layers[depth].inputs;
    multiply<false, false>(team_, memory_, plan_.layers[depth].d_input, [&](Four& input, int col, Four sums) {
      if (activation != Activation::none) {
        const Four activated = input;
        for (int i = 0; i < kSide; ++i) sums[i] *= slope_at(activation, activated[i]);
      }
      if (col + kSide > inputs) {
        for (int i = 0; i < kSide; ++i) sums[i] = col + i < inputs ? sums[i] : 0;
      }
      input = sums;
    });
    team_.sync();
  }

  LOCKSTEP_HOST_DEVICE float clipping_factor() const {
    float squares = 0;
    for (int at = team_.thread(); at < plan_.parameters; at += team_.size()) {
      const Four gradient = memory_[plan_.parameters + at];
      for (int i = 0; i < kSide; ++i) squares += gradient[i] * gradient[i];
    }
    floats(plan_.squares)[team_.thread()] = squares;
    team_.sync();
    squares = team_.sum(floats(plan_.squares), team_.size());
    return Clipping{&squares, op_.max_norm}.factor();
  }

  LOCKSTEP_HOST_DEVICE void update(const UpdateRule& rule, Index number) const {
    const float factor = op_.max_norm > 0 ? clipping_factor() : 1;
    const int count = plan_.parameters;
    for (int at = team_.thread(); at < count; at += team_.size()) {
      Four weights = memory_[at];
      const Four gradient = memory_[count + at];
      bool bad = false;
      for (int i = 0; i < kSide; ++i) bad |= GradientAlarm::is_bad(gradient[i]);
      if (bad) GradientAlarm{op_.first_bad_update, number}.raise();
      if (shape_.adam) {
        Four mean = memory_[2 * count + at];
        Four mean_square = memory_[3 * count + at];
        for (int i = 0; i < kSide; ++i) rule.adam.apply(weights[i], factor * gradient[i], mean[i], mean_square[i]);
        memory_[2 * count + at] = mean;
        memory_[3 * count + at] = mean_square;
      } else {
        for (int i = 0; i < kSide; ++i) rule.sgd.apply(weights[i], factor * gradient[i]);
      }
      memory_[at] = weights;
    }
  }

  Team team_;
  const FusedMlpSteps& op_;
  const FusedMlpShape& shape_;
  const FusedPlan& plan_;
  Four* memory_;
};

}  // namespace lockstep::mlp
