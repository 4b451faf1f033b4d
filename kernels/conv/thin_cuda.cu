// Layers with one channel on one side, such as the first and last of a network on grey images. Their nine terms per
// result are too few for a tensor core, and cuDNN pads them to many times that. They are really bound by the memory
// traffic of the wide side, which these kernels read or write once.
//
// A thread has four channels of one column of pixels, with their 36 weights in registers, and walks down a strip of
// lines. Its neighbours have the other channels and then the next columns, so a warp moves neighbouring bytes.
//
// A gradient is a convolution with the window flipped, so three kernels serve all six passes. Both layers' weights are
// laid out as [wide channels, 3 x 3].
#include <bit>

#include "kernels/conv/kernels_cuda.hpp"
#include "kernels/reduce/reduce.hpp"
#include "kernels/runtime/carver.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep::conv {
namespace {

constexpr int kStripLines = 32;

struct Geometry {
  explicit Geometry(const ConvShape& shape)
      : height(shape.height),
        width(shape.width),
        wide(std::max(shape.inputs, shape.outputs)),
        lanes(static_cast<int>(std::bit_ceil<unsigned>(wide / kQuad))),
        across(ceil_div(width, kBlockThreads / lanes)),
        down(ceil_div(height, kStripLines)),
        strips(shape.images * across * down) {}

  dim3 block() const { return dim3(lanes, kBlockThreads / lanes); }

  int height;
  int width;
  int wide;
  int lanes;  // for each pixel
  int across;
  int down;
  int strips;
};

// A thread's part of one strip. It reads zeros outside the image.
template <class T>
struct StripColumn {
  __device__ StripColumn(const Geometry& geometry, int strip)
      : at(geometry),
        channel(threadIdx.x * kQuad),
        x(strip % at.across * blockDim.y + threadIdx.y),
        top(strip / at.across % at.down * kStripLines),
        origin(Index{strip / at.across / at.down} * at.height * at.width + x) {}

  __device__ bool inside(int y, int dx) const {
    return y >= 0 && y < at.height && x + dx >= 0 && x + dx < at.width && channel < at.wide;
  }
  __device__ Index pixel(int y) const { return origin + y * at.width; }

  __device__ Quad read_wide(ConstMatrix image, int y, int dx) const {
    using Bits = std::conditional_t<sizeof(T) == 2, uint2, float4>;
    const auto* address = reinterpret_cast<const Bits*>(image.at<T>() + (pixel(y) + dx) * at.wide + channel);
    const Bits bits = inside(y, dx) ? __ldg(address) : Bits{};
    if constexpr (sizeof(T) == 2) {
      return Quad::unpack<T>(bits);
    } else {
      return {bits.x, bits.y, bits.z, bits.w};
    }
  }

  // Moves the window down by a line, so that it is centred on line y.
  __device__ void slide(float (&window)[kTaps], ConstMatrix image, int y) const {
    for (int tap = 0; tap < kTaps - kWindowSide; ++tap) window[tap] = window[tap + kWindowSide];
    for (int dx = -1; dx <= 1; ++dx) {
      window[kTaps - 2 + dx] = inside(y + 1, dx) ? static_cast<float>(__ldg(image.at<T>() + pixel(y + 1) + dx)) : 0.0F;
    }
  }

  __device__ void read_weights(Quad (&weights)[kTaps], ConstMatrix weight, bool flipped) const {
    for (int tap = 0; tap < kTaps; ++tap) {
      for (int i = 0; i < kQuad; ++i) {
        const int index = (channel + i) * kTaps + (flipped ? kTaps - 1 - tap : tap);
        weights[tap][i] = channel < at.wide ? static_cast<float>(weight.at<T>()[index]) : 0.0F;
      }
    }
  }

  const Geometry& at;
  int channel;
  int x;
  int top;
  Index origin;  // the pixel of this column in line 0
};

// One direction through a layer.
struct Pass {
  ConstMatrix from;
  ConstMatrix weight;
  Matrix to;
  bool flipped = false;
  ConstMatrix bias;  // optional
  bool relu = false;

  __device__ float finish(float sum) const { return relu && sum < 0 ? 0 : sum; }
};

// From one channel to many.
template <class T>
__global__ void __launch_bounds__(kBlockThreads) expand_kernel(Geometry geometry, Pass pass) {
  const StripColumn<T> column(geometry, blockIdx.x);
  Quad weights[kTaps];
  column.read_weights(weights, pass.weight, pass.flipped);
  const Quad bias = pass.bias.present() ? load_quad(pass.bias, 0, column.channel) : Quad{};
  float window[kTaps]{};
  for (int y = column.top - 2; y < column.top; ++y) column.slide(window, pass.from, y);
#pragma unroll 4
  for (int line = 0; line < kStripLines; ++line) {
    const int y = column.top + line;
    column.slide(window, pass.from, y);
    Quad sums = bias;
    for (int tap = 0; tap < kTaps; ++tap) sums = sums + weights[tap] * window[tap];
    for (float& sum : sums.values) sum = pass.finish(sum);
    if (!column.inside(y, 0)) continue;
    const Index index = column.pixel(y) * geometry.wide + column.channel;
    if (sizeof(T) == 2 && pass.to.dtype != DType::f32) {
      *reinterpret_cast<uint2*>(pass.to.at<T>() + index) = sums.pack<T>();
    } else {
      *reinterpret_cast<float4*>(pass.to.at<float>() + index) = {sums[0], sums[1], sums[2], sums[3]};
    }
  }
}

// From many channels to one. Each line that is read adds to the results of three.
template <class T>
__global__ void __launch_bounds__(kBlockThreads) contract_kernel(Geometry geometry, Pass pass) {
  const StripColumn<T> column(geometry, blockIdx.x);
  Quad weights[kTaps];
  column.read_weights(weights, pass.weight, pass.flipped);
  const float bias = pass.bias.present() ? load(pass.bias, 0, 0) : 0;
  float sums[kWindowSide]{};  // of the lines below, at and above the one that is read
#pragma unroll 2
  for (int line = -1; line <= kStripLines; ++line) {
    const int y = column.top + line;
    sums[2] = sums[1];
    sums[1] = sums[0];
    sums[0] = 0;
    for (int dx = -1; dx <= 1; ++dx) {
      const Quad values = column.read_wide(pass.from, y, dx);
      for (int row = 0; row < kWindowSide; ++row) {
        for (int i = 0; i < kQuad; ++i) sums[row] += weights[row * kWindowSide + dx + 1][i] * values[i];
      }
    }
    float sum = sums[2];
#pragma unroll
    for (int apart = 1; apart < kWarpThreads; apart *= 2) {
      if (apart < geometry.lanes) sum += __shfl_xor_sync(kAllLanes, sum, apart);
    }
    if (line > 0 && threadIdx.x == 0 && column.inside(y - 1, 0))
      store(pass.to, column.pixel(y - 1), 0, pass.finish(sum + bias));
  }
}

// The weights' gradient. Each block leaves one row of `parts`.
template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    correlate_kernel(Geometry geometry, ConstMatrix wide, ConstMatrix thin, bool flipped, Matrix parts) {
  Quad sums[kTaps]{};
  for (int strip = blockIdx.x; strip < geometry.strips; strip += gridDim.x) {
    const StripColumn<T> column(geometry, strip);
    float window[kTaps]{};
    for (int y = column.top - 2; y < column.top; ++y) column.slide(window, thin, y);
#pragma unroll 4
    for (int line = 0; line < kStripLines; ++line) {
      column.slide(window, thin, column.top + line);
      const Quad values = column.read_wide(wide, column.top + line, 0);
      for (int tap = 0; tap < kTaps; ++tap) sums[tap] = sums[tap] + values * window[tap];
    }
  }

  __shared__ Quad by_thread[kTaps][kBlockThreads];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (int tap = 0; tap < kTaps; ++tap) by_thread[tap][thread] = sums[tap];
  __syncthreads();
  for (int item = thread; item < kTaps * geometry.wide; item += kBlockThreads) {
    const int tap = item / geometry.wide;
    const int channel = item % geometry.wide;
    float sum = 0;
    for (int from = channel / kQuad; from < kBlockThreads; from += blockDim.x)
      sum += by_thread[tap][from][channel % kQuad];
    *parts.at<float>(blockIdx.x, channel * kTaps + (flipped ? kTaps - 1 - tap : tap)) = sum;
  }
}

template <class Kernel>
Kernel for_type(DType dtype, Kernel bf16, Kernel fp16, Kernel fp32) {
  return dtype == DType::bf16 ? bf16 : dtype == DType::f16 ? fp16 : fp32;
}

void convolve(const Geometry& geometry, const Pass& pass, CudaStream& stream) {
  const DType dtype = pass.from.dtype;
  const auto kernel =
      pass.from.cols == 1
          ? for_type(dtype, expand_kernel<__nv_bfloat16>, expand_kernel<__half>, expand_kernel<float>)
          : for_type(dtype, contract_kernel<__nv_bfloat16>, contract_kernel<__half>, contract_kernel<float>);
  kernel<<<geometry.strips, geometry.block(), 0, stream.native()>>>(geometry, pass);
  check_cuda(cudaGetLastError(), "a one-channel convolution");
}

}  // namespace

bool is_thin(const ConvShape& shape) {
  const int wide = std::max(shape.inputs, shape.outputs);
  return std::min(shape.inputs, shape.outputs) == 1 && wide % kQuad == 0 && wide <= kQuad * kWarpThreads;
}

void thin_forward(const ConvForward& op, CudaStream& stream) {
  convolve(Geometry(op.shape), {op.x, op.weight, op.y, false, op.bias, op.shape.relu}, stream);
}

void thin_backward(const ConvBackward& op, CudaStream& stream) {
  constexpr int kMostBlocks = 1024;
  const Geometry geometry(op.shape);
  const int blocks = std::min(geometry.strips, kMostBlocks);
  // ColumnSum takes the first half of the workspace.
  const std::span<std::byte> workspace = stream.workspace();
  const Matrix parts = Carver(workspace.last(workspace.size() / 2)).matrix(DType::f32, blocks, op.d_weight.size());
  const bool wide_input = op.shape.inputs > 1;
  const auto kernel =
      for_type(op.x.dtype, correlate_kernel<__nv_bfloat16>, correlate_kernel<__half>, correlate_kernel<float>);
  kernel<<<blocks, geometry.block(), 0, stream.native()>>>(geometry, wide_input ? op.x : op.dz,
                                                           wide_input ? op.dz : op.x, wide_input, parts);
  check_cuda(cudaGetLastError(), "a one-channel convolution's backward");
  launch(ColumnSum{parts, op.d_weight.reshaped(1, parts.cols), op.accumulate}, stream);
  if (op.dx.present()) convolve(geometry, {op.dz, op.weight, op.dx, true}, stream);
}

}  // namespace lockstep::conv
