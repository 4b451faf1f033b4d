// A convolution is a matrix product once each pixel's 3 x 3 neighbours are laid in a row. That copy is nine times the
// image, so it is made for a few hundred pixels at a time, and never leaves the cache.
#include <vector>

#include "kernels/conv/conv.hpp"
#include "kernels/gemm/gemm.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {
namespace {

constexpr Index kPatchRows = 256;
constexpr Index kMostParts = 64;  // of a sum over pixels; fixed, so that the bits do not depend on the threads

// Calls use(first pixel, patches) for the pixels from `begin` to `end`. A patch's columns are by tap, then by channel.
template <class Use>
void for_each_patches(const ConvShape& shape, ConstMatrix image, Index begin, Index end, const Use& use) {
  const Index channels = image.cols;
  RowMajorFloats storage(kPatchRows, kTaps * channels);
  for (Index first = begin; first < end; first += kPatchRows) {
    const Matrix patches = view_of(storage).row_range(0, std::min(kPatchRows, end - first));
    Index x = first % shape.width;
    Index y = first / shape.width % shape.height;
    for (Index row = 0; row < patches.rows; ++row) {
      const Index left = x > 0 ? 0 : 1;
      const Index right = x + 1 < shape.width ? kWindowSide : kWindowSide - 1;
      const bool at_an_edge = right - left < kWindowSide || y == 0 || y + 1 == shape.height;
      if (at_an_edge) row_of(patches, row).setZero();
      for (Index dy = y > 0 ? -1 : 0; dy <= 1 && y + dy < shape.height; ++dy) {
        std::copy_n(image.at<float>(first + row + dy * shape.width + left - 1), (right - left) * channels,
                    patches.at<float>(row, ((dy + 1) * kWindowSide + left) * channels));
      }
      if (++x < shape.width) continue;
      x = 0;
      y = (y + 1) % shape.height;
    }
    use(first, patches);
  }
}

// to = from * filter^T + bias, where a row of the filter is laid out like a patch.
void convolve(const ConvShape& shape, ConstMatrix from, ConstMatrix filter, ConstMatrix bias, bool relu, Matrix to,
              int threads) {
  parallel_slices(ceil_div(shape.pixels(), kPatchRows), kPatchRows * filter.size(), threads,
                  [&](Index first, Index count) {
                    const Index end = std::min((first + count) * kPatchRows, shape.pixels());
                    for_each_patches(shape, from, first * kPatchRows, end, [&](Index pixel, ConstMatrix patches) {
                      const Matrix part = to.row_range(pixel, patches.rows);
                      run_on_cpu(Gemm{.a = patches, .b = filter, .transpose_b = true, .c = part, .bias = bias}, 1);
                      if (!relu) return;
                      for (float& value : std::span(part.at<float>(), part.size())) value = value < 0 ? 0 : value;
                    });
                  });
}

// add(first pixel, end, sums) adds those pixels' terms to zeroed sums.
template <class Add>
RowMajorFloats sum_over_pixels(Index pixels, Index rows, Index cols, int threads, const Add& add) {
  const Index size = round_up(ceil_div(pixels, kMostParts), kPatchRows);
  std::vector<RowMajorFloats> parts(ceil_div(pixels, size), RowMajorFloats::Zero(rows, cols));
  parallel_for(std::ssize(parts), size * rows * cols, threads,
               [&](Index part) { add(part * size, std::min((part + 1) * size, pixels), view_of(parts[part])); });
  for (std::size_t part = 1; part < parts.size(); ++part) parts[0] += parts[part];
  return std::move(parts[0]);
}

template <class Visit>
void for_each_weight(const ConvShape& shape, const Visit& visit) {
  for (Index output = 0; output < shape.outputs; ++output) {
    for (Index input = 0; input < shape.inputs; ++input) {
      for (Index tap = 0; tap < kTaps; ++tap) visit(output, input, tap);
    }
  }
}

class CpuConvolver final : public Convolver {
 public:
  explicit CpuConvolver(Stream& stream) : stream_(stream) {}

  std::size_t scratch_bytes(const ConvShape& /*shape*/) override { return 0; }
  void forward(const ConvForward& op) override { queue(op); }
  void backward(const ConvBackward& op) override { queue(op); }

 private:
  template <class Operation>
  void queue(const Operation& op) {
    op.validate();
    stream_.call([op, threads = stream_.device().multiprocessors] { run_on_cpu(op, threads); });
  }

  Stream& stream_;
};

}  // namespace

void run_on_cpu(const ConvForward& op, int threads) {
  require_fp32(op.x, op.y);
  const ConvShape& shape = op.shape;
  RowMajorFloats filter(shape.outputs, kTaps * shape.inputs);
  for_each_weight(shape, [&](Index output, Index input, Index tap) {
    filter(output, tap * shape.inputs + input) = *op.weight.at<float>(output, input * kTaps + tap);
  });
  convolve(shape, op.x, view_of(filter), op.bias, shape.relu, op.y, threads);
}

void run_on_cpu(const ConvBackward& op, int threads) {
  require_fp32(op.x, op.dz);
  const ConvShape& shape = op.shape;
  const RowMajorFloats d_filter = sum_over_pixels(
      shape.pixels(), shape.outputs, kTaps * shape.inputs, threads, [&](Index begin, Index end, Matrix sums) {
        for_each_patches(shape, op.x, begin, end, [&](Index pixel, ConstMatrix patches) {
          const ConstMatrix dz = op.dz.row_range(pixel, patches.rows);
          run_on_cpu(Gemm{.a = dz, .transpose_a = true, .b = patches, .c = sums, .accumulate = true}, 1);
        });
      });

  // The input's gradient is a convolution too, with the window flipped and the channels swapped.
  RowMajorFloats flipped(shape.inputs, kTaps * shape.outputs);
  for_each_weight(shape, [&](Index output, Index input, Index tap) {
    float& gradient = *op.d_weight.at<float>(output, input * kTaps + tap);
    gradient = (op.accumulate ? gradient : 0) + d_filter(output, tap * shape.inputs + input);
    flipped(input, (kTaps - 1 - tap) * shape.outputs + output) = *op.weight.at<float>(output, input * kTaps + tap);
  });
  if (op.dx.present()) convolve(shape, op.dz, view_of(flipped), {}, false, op.dx, threads);
}

void run_on_cpu(const BiasReluBackward& op, int threads) {
  require_fp32(op.dy);
  RowMajorFloats total = sum_over_pixels(op.dy.rows, 1, op.dy.cols, threads, [&](Index begin, Index end, Matrix sums) {
    for (Index row = begin; row < end; ++row) {
      const float* gradient = op.dy.at<float>(row);
      if (op.y.present()) {
        const float* y = op.y.at<float>(row);
        float* dz = op.dz.at<float>(row);
        for (Index col = 0; col < op.dy.cols; ++col) {
          const float passed = gradient[col];  // read on both branches, or the loop would not be vectorised
          dz[col] = y[col] > 0 ? passed : 0;
        }
      }
      row_of(sums, 0) += row_of(op.y.present() ? ConstMatrix(op.dz) : op.dy, row);
    }
  });
  if (op.accumulate) row_of(view_of(total), 0) += row_of(op.d_bias, 0);
  row_of(op.d_bias, 0) = row_of(view_of(total), 0);
}

std::unique_ptr<Convolver> make_convolver(Stream& stream, [[maybe_unused]] bool only_cudnn) {
  if constexpr (kCudaBuilt) {
    if (stream.device().kind == DeviceKind::cuda) return make_cuda_convolver(as_cuda(stream), only_cudnn);
  }
  return std::make_unique<CpuConvolver>(stream);
}

}  // namespace lockstep
