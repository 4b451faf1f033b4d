// The fused MLP's steps, for a team of threads that share one block of memory. A Team has:
//
//   kSize, kLanes, thread()   its threads, those of a warp, and this one's number
//   sync()                    a barrier
//   fetch(to, from)           starts to copy one value into the team's memory; await_fetches() ends this thread's
//   sum_split_tiles(...)           for a product whose sums are split (tiles.hpp)
//   sum(values, count)        all threads of a warp call it, and all get the sum
//   now()                     a clock
//
// `Passes` is forward and backward: see fused_passes.hpp.
#pragma once

#include "kernels/mlp/fused_plan.hpp"

namespace lockstep::mlp {

template <class Team, class Passes>
class FusedSteps {
 public:
  LOCKSTEP_HOST_DEVICE FusedSteps(const FusedMlpSteps& op, const FusedPlan& plan, Vec4* memory)
      : op_(op), shape_(op.shape), plan_(plan), memory_(memory) {}

  LOCKSTEP_HOST_DEVICE void run(const UpdateRule* rules) const {
    const int steps = static_cast<int>(op_.losses.cols);
    StagedStep batch = op_.staged.steps[0];
    StagedStep next = op_.staged.steps[steps > 1 ? 1 : 0];
    set_up(batch);
    PhaseTicks ticks;
    for (int step = 0; step < steps; ++step) {
      // Everything that comes from the GPU's memory is prefetched long before it is used.
      const auto began = Team::now();
      const int half = step % 2 * plan_.batch_pitch;
      const UpdateRule rule = rules[step];
      const StagedStep after_next = op_.staged.steps[step + 2 < steps ? step + 2 : step];
      if (step + 1 < steps) fetch(next, plan_.batch_pitch - half);

      const float scale = 1 / static_cast<float>(batch.global_rows * plan_.target_cols.divisor);
      const auto backward_ticks = Passes{shape_, plan_, memory_}.run({batch.rows, scale, half});
      const auto backward_ended = Team::now();
      update(rule, op_.first_update + step);
      if (Team::thread() >= Team::kSize - Team::kLanes) {
        const float loss = scale * Team::sum(floats(plan_.row_losses), batch.rows);
        if (Team::thread() == Team::kSize - 1) *op_.losses.at<float>(0, step) = loss;
      }
      Team::await_fetches();
      Team::sync();

      batch = next;
      next = after_next;
      ticks.forward += backward_ended - began - backward_ticks;
      ticks.backward += backward_ticks;
      ticks.update += Team::now() - backward_ended;
    }
    for_each_parameter([](float& ours, float& flat) { flat = ours; });
    if (op_.ticks == nullptr || Team::thread() != 0) return;
    *op_.ticks = {op_.ticks->forward + ticks.forward, op_.ticks->backward + ticks.backward,
                  op_.ticks->update + ticks.update};
  }

 private:
  LOCKSTEP_HOST_DEVICE float* floats(int at) const { return reinterpret_cast<float*>(memory_ + at); }

  LOCKSTEP_HOST_DEVICE void set_up(StagedStep first) const {
    LOCKSTEP_NO_UNROLL
    for (int at = Team::thread(); at < plan_.size; at += Team::kSize) memory_[at] = {};
    Team::sync();
    for_each_parameter([](float& ours, float& flat) { ours = flat; });
    LOCKSTEP_NO_UNROLL
    for (int row = Team::thread(); row < shape_.batch; row += Team::kSize) {
      for (int depth = 0; depth < (plan_.narrow ? 1 : shape_.depth); ++depth) {
        plan_.layers[depth].forward.a.element(memory_, row, shape_.layers[depth].inputs) = 1;
      }
      plan_.inputs.element(memory_ + plan_.batch_pitch, row, shape_.layers[0].inputs) = 1;
    }
    fetch(first, 0);
    Team::await_fetches();
    Team::sync();
  }

  // Pairs each weight and moment with its place in the flat rows.
  template <class Visit>
  LOCKSTEP_HOST_DEVICE void for_each_parameter(const Visit& visit) const {
    for (int depth = 0; depth < shape_.depth; ++depth) {
      const FusedLayer layer = shape_.layers[depth];
      const Tiled weights = plan_.layers[depth].forward.b;
      LOCKSTEP_NO_UNROLL
      for (int item = Team::thread(); item < layer.outputs * (layer.inputs + 1); item += Team::kSize) {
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
      LOCKSTEP_NO_UNROLL
      for (int item = first; item < batch.rows * cols.divisor; item += Team::kSize) {
        const int row = cols.quotient(item);
        Team::fetch(&to.element(memory_ + half, row, item - row * cols.divisor), values + item);
      }
    };
    rows_of(op_.staged.inputs, plan_.inputs, plan_.input_cols, Team::thread());
    rows_of(op_.staged.targets, plan_.targets, plan_.target_cols, Team::kSize - 1 - Team::thread());
  }

  LOCKSTEP_HOST_DEVICE float clipping_factor() const {
    float squares = 0;
    LOCKSTEP_NO_UNROLL
    for (int at = Team::thread(); at < plan_.parameters; at += Team::kSize) {
      const Vec4 gradient = memory_[plan_.parameters + at];
      for (int i = 0; i < kSide; ++i) squares += gradient[i] * gradient[i];
    }
    floats(plan_.squares)[Team::thread()] = squares;
    Team::sync();
    squares = Team::sum(floats(plan_.squares), Team::kSize);
    return Clipping{&squares, op_.max_norm}.factor();
  }

  LOCKSTEP_HOST_DEVICE void update(const UpdateRule& rule, Index number) const {
    const float factor = op_.max_norm > 0 ? clipping_factor() : 1;
    const int count = plan_.parameters;
    LOCKSTEP_NO_UNROLL
    for (int at = Team::thread(); at < count; at += Team::kSize) {
      Vec4 weights = memory_[at];
      const Vec4 gradient = memory_[count + at];
      bool bad = false;
      for (int i = 0; i < kSide; ++i) bad |= GradientAlarm::is_bad(gradient[i]);
      if (bad) GradientAlarm{op_.first_bad_update, number}.raise();
      if (shape_.adam) {
        Vec4 mean = memory_[2 * count + at];
        Vec4 mean_square = memory_[3 * count + at];
        for (int i = 0; i < kSide; ++i) rule.adam.apply(weights[i], factor * gradient[i], mean[i], mean_square[i]);
        memory_[2 * count + at] = mean;
        memory_[3 * count + at] = mean_square;
      } else {
        for (int i = 0; i < kSide; ++i) rule.sgd.apply(weights[i], factor * gradient[i]);
      }
      memory_[at] = weights;
    }
  }

  const FusedMlpSteps& op_;
  const FusedMlpShape& shape_;
  const FusedPlan& plan_;
  Vec4* memory_;
};

}  // namespace lockstep::mlp
