// Forward and backward of a network with one hidden layer and narrow ends: up to 3 inputs, 128 hidden units, 4 outputs.
//
// There each of TiledPasses' products is only one tile deep or wide, so nearly all its time goes into finding, loading
// and storing tiles. Here the hidden layer never leaves the registers. A lane has four hidden units with their weights
// and gradients, and a warp takes four rows at a time through the whole network, with no barrier. The warps' gradients
// are added at the end.
#pragma once

#include "kernels/mlp/fused_passes.hpp"

namespace lockstep::mlp {

template <class Team>
struct NarrowPasses {
  const FusedMlpShape& shape;
  const FusedPlan& plan;
  Vec4* memory;

  __device__ unsigned run(StepView step) const {
    const int lane = threadIdx.x % kLanes;
    const int warp = threadIdx.x / kLanes;
    const int units = shape.layers[1].inputs;
    const bool has_units = lane * kSide < units;
    const Tiled& first = plan.layers[0].forward.b;
    const Tiled& second = plan.layers[1].forward.b;
    const Tiled& outputs = plan.layers[1].forward.c;
    const Tile w0 = has_units ? first.load(memory, lane, 0) : Tile{};   // [unit, input]
    const Tile w1 = has_units ? second.load(memory, 0, lane) : Tile{};  // [output, unit]
    Vec4 bias;
    for (int output = 0; output < kSide; ++output) bias[output] = memory[second.vec4_index(output, units / kSide)][0];

    Tile d_w0{};
    Tile d_w1{};
    Vec4 d_bias{};
    unsigned forward_ticks = 0;
    const unsigned began = Team::now();
    LOCKSTEP_NO_UNROLL
    for (int tile = warp; tile * kSide < step.rows; tile += kWarps) {
      const unsigned tile_began = Team::now();
      const Tile x = plan.inputs.load(memory + step.half, tile, 0);
      Tile hidden{};
      hidden.add_product(x, w0.transposed());
      if (shape.activation != Activation::none) {
        for (Vec4& row : hidden.rows) activate(shape.activation, row);
      }
      Tile shares{};
      shares.add_product(hidden, w1.transposed());
      Vec4 y = Team::sum_split_tiles(shares, kLanes);
      if (lane < kSide) {
        for (int output = 0; output < kSide; ++output) y[output] += bias[output];
        memory[outputs.vec4_index(tile * kSide + lane, 0)] = y;
        apply_loss(shape, plan, memory, 1, step, tile * kSide + lane);
      }
      __syncwarp();
      forward_ticks += Team::now() - tile_began;

      const Tile dy = outputs.load(memory, tile, 0);
      d_w1.add_product(dy.transposed(), hidden);
      Tile d_hidden{};
      d_hidden.add_product(dy, w1);
      if (shape.activation != Activation::none) {
        for (int row = 0; row < kSide; ++row) apply_slopes(shape.activation, hidden.rows[row], d_hidden.rows[row]);
      }
      d_w0.add_product(d_hidden.transposed(), x);
      for (const Vec4& row : dy.rows) {
        for (int output = 0; output < kSide; ++output) d_bias[output] += row[output];
      }
    }

    Vec4* const own = memory + plan.warp_gradients + warp * plan.parameters;
    for (int i = 0; i < kSide; ++i) {
      if (has_units) {
        own[first.begin + i * first.plane + lane * first.stride] = d_w0.rows[i];
        own[second.vec4_index(i, lane)] = d_w1.rows[i];
      }
      if (lane == 0) own[second.vec4_index(i, units / kSide)][0] = d_bias[i];
    }
    Team::sync();
    add_warps_gradients();
    return Team::now() - began - forward_ticks;
  }

  // A thread adds up those that it then updates, so no barrier has to follow.
  __device__ void add_warps_gradients() const {
    LOCKSTEP_NO_UNROLL
    for (int at = Team::thread(); at < plan.parameters; at += Team::kSize) {
      Vec4 sum{};
      for (int warp = 0; warp < kWarps; ++warp) {
        const Vec4 part = memory[plan.warp_gradients + warp * plan.parameters + at];
        for (int i = 0; i < kSide; ++i) sum[i] += part[i];
      }
      memory[plan.parameters + at] = sum;
    }
  }
};

}  // namespace lockstep::mlp
