#include "kernels/mlp/fused_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {

mlp::FusedPlan::FusedPlan(const FusedMlpShape& shape, int threads)
    : narrow(threads == kBlockSize && shape.depth == 2 && shape.layers[0].inputs < kSide &&
             shape.layers[1].outputs <= kSide && shape.layers[1].inputs % kSide == 0 &&
             shape.layers[1].inputs <= kLanes * kSide) {
  Tiled weights[FusedMlpShape::kMostLayers];
  for (int depth = 0; depth < shape.depth; ++depth) {
    weights[depth] = Tiled::place(shape.layers[depth].outputs, shape.layers[depth].inputs + 1, parameters);
  }
  size = (shape.adam ? 4 : 2) * parameters;

  input_cols = Divisor::of(shape.layers[0].inputs);
  target_cols = Divisor::of(shape.labels ? 1 : shape.layers[shape.depth - 1].outputs);
  inputs = Tiled::place(shape.batch, input_cols.divisor + 1, size);
  targets = Tiled::place(shape.batch, target_cols.divisor, size);
  batch_pitch = size - inputs.begin;
  size += batch_pitch;

  Tiled input = inputs;
  for (int depth = 0; depth < shape.depth; ++depth) {
    const FusedLayer& layer = shape.layers[depth];
    const bool hidden = depth + 1 < shape.depth;
    const Tiled output = Tiled::place(hidden && narrow ? 0 : shape.batch, layer.outputs + (hidden ? 1 : 0), size);
    Tiled gradient = weights[depth];
    gradient.begin += parameters;
    layers[depth] = {
        Product::plan(input, weights[depth], output, shape.batch, layer.outputs, layer.inputs + 1, threads),
        Product::plan(output, input, gradient, layer.outputs, layer.inputs + 1, shape.batch, threads),
        Product::plan(output, weights[depth], input, shape.batch, layer.inputs, layer.outputs, threads)};
    input = output;
  }
  warp_gradients = size;
  row_losses = warp_gradients + (narrow ? kWarps * parameters : 0);
  squares = row_losses + ceil_div(shape.batch, kSide);
  size = squares + ceil_div(threads, kSide);
}

std::string why_fused_mlp_unsupported(std::span<const Index> widths, Index batch, bool adam, const DeviceInfo& device) {
  constexpr std::size_t kCpuCacheBytes = 256 << 10;  // about what a GPU's block has
  constexpr Index kLargestSide = 1 << 12;            // keeps the plan's arithmetic within an int
  FusedMlpShape shape{.depth = static_cast<int>(widths.size()) - 1, .batch = static_cast<int>(batch), .adam = adam};
  if (shape.depth > FusedMlpShape::kMostLayers) {
    return fmt::format("it takes up to {} layers", FusedMlpShape::kMostLayers);
  }
  if (std::max(batch, std::ranges::max(widths)) > kLargestSide) {
    return fmt::format("it takes widths and batches up to {}", kLargestSide);
  }
  for (int depth = 0; depth < shape.depth; ++depth) {
    shape.layers[depth] = {static_cast<int>(widths[depth]), static_cast<int>(widths[depth + 1])};
  }
  const bool on_gpu = device.kind == DeviceKind::cuda;
  const std::size_t room = on_gpu ? device.shared_memory_per_block : kCpuCacheBytes;
  const std::size_t needed = mlp::FusedPlan(shape, on_gpu ? mlp::kBlockSize : 1).bytes();
  if (needed <= room) return "";
  return fmt::format("the network and its batch take {} KiB, and it has {} KiB of {}", ceil_div(needed, 1024),
                     room / 1024, on_gpu ? "shared memory" : "cache");
}

}  // namespace lockstep
