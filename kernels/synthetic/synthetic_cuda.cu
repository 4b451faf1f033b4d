#include <bit>

#include "kernels/sequence/for_each_token.cuh"
#include "kernels/synthetic/images.hpp"
#include "kernels/synthetic/synthetic.hpp"
#include "kernels/synthetic/waves.hpp"

namespace lockstep {

void run_on_cuda(const SyntheticBatch& op, CudaStream& stream) {
  // Working out a token's keys costs as much as 32 of its values, but a small batch has threads to spare.
  const auto widest = static_cast<std::uint64_t>(std::max(op.inputs.cols, op.targets.cols));
  constexpr std::uint64_t kThreadsWanted = 1 << 16;
  const std::uint64_t wanted = std::max(widest / 32, kThreadsWanted / op.layout.host.tokens);
  const auto lanes = static_cast<int>(std::clamp<std::uint64_t>(std::bit_floor(wanted), 2, kWarpThreads));
  const int stride = lanes * kQuad;
  const auto make_token = [op, stride] __device__(Index row, TokenPlace at, Index first) {
    const SyntheticToken token(op, static_cast<int>(row), at);
    // Rows of an odd width hold no aligned quads, and there neighbouring lanes take neighbouring values.
    const auto store_singly = [&](Matrix matrix, Index to, const auto& value_at) {
      for (Index col = first / kQuad; col < matrix.cols; col += stride / kQuad) store(matrix, to, col, value_at(col));
    };
    if (op.inputs.cols % kQuad != 0) {
      store_singly(op.inputs, row, [&](Index col) { return token.input(col); });
    } else {
      for (Index col = first; col < op.inputs.cols; col += stride) {
        store_quad(op.inputs, row, col,
                   {token.input(col), token.input(col + 1), token.input(col + 2), token.input(col + 3)});
      }
    }
    if (token.target_row() < 0) return;
    if (op.targets.cols % kQuad != 0) {
      return store_singly(op.targets, token.target_row(), [&](Index col) { return token.target(col); });
    }
    Quad signal{};
    for (Index col = first; col < op.targets.cols; col += stride) {
      if (col == first || stride % SyntheticBatch::kSourceCols != 0) {
        signal = {token.signal(col), token.signal(col + 1), token.signal(col + 2), token.signal(col + 3)};
      }
      const auto target = [&](int i) { return token.target(col + i, signal[i]); };
      store_quad(op.targets, token.target_row(), col, {target(0), target(1), target(2), target(3)});
    }
  };
  for_each_token(stream, "making a batch", op.layout.device, make_token, lanes);
}

void run_on_cuda(const NoisyImages& op, CudaStream& stream) {
  for_each_element(stream, "making images", op.inputs.rows, op.size.pixels(), [op] __device__(Index row, Index pixel) {
    op.make_pixel(row, static_cast<int>(pixel),
                  [row](Matrix to, Index col, float value) { store(to, row, col, value); });
  });
}

// Each thread takes one element: rows are short, and the sine costs more than the store.
void run_on_cuda(const WaveBatch& op, CudaStream& stream) {
  for_each_element(stream, "making waves", op.inputs.rows, op.inputs.cols, [op] __device__(Index row, Index col) {
    const TokenPlace at = op.layout.device.place(static_cast<int>(row));
    const RandomKey sample = op.key.child(op.layout.device.ids[at.slot]);
    const float value = op.value(sample, sample.child(at.step), at.step, col);
    store(op.inputs, row, col, value);
    store(op.targets, row, col, value);
  });
}

}  // namespace lockstep
