// How the fused kernels store and multiply in each precision. The recurrent product always takes 16-bit operands:
//
//   bf16, fp16   The values themselves.
//   tf32         fp16, which has tf32's 11 significant bits in half the room.
//   fp32         A high and a low part in fp16, and three products: high x high, high x low and low x high.
//
// fp16 lacks the range of the last two. That is no loss for weights and h, which are near 1. Gradients can have any
// size, so each block scales a sequence's by a power of two.
#pragma once

#include "kernels/lstm/fused/geometry.hpp"
#include "kernels/runtime/cuda/elementwise.cuh"

namespace lockstep::fused {

template <Precision ThePrecision>
struct Format {
  static constexpr Precision kPrecision = ThePrecision;
  static constexpr bool kNarrow = is_narrow(ThePrecision);
  static constexpr int kPlanes = planes_of(ThePrecision);
  // Weights and h are multiplied by this, so that their low parts do not underflow. They must then stay under 1,024.
  static constexpr float kScale = kPlanes == 2 ? 64 : 1;

  using Narrow = std::conditional_t<ThePrecision == Precision::bf16, __nv_bfloat16, __half>;
  using Element = std::conditional_t<kNarrow, Narrow, float>;
  using Pair = std::conditional_t<kNarrow, unsigned, uint2>;  // two elements

  __device__ static Pair pack(float2 values) {
    if constexpr (kNarrow) {
      return pack_pair<Narrow>(values.x, values.y);
    } else {
      return {__float_as_uint(values.x), __float_as_uint(values.y)};
    }
  }
  __device__ static float2 unpack(Pair pair) {
    if constexpr (kNarrow) {
      return {low_of<Narrow>(pair), high_of<Narrow>(pair)};
    } else {
      return {__uint_as_float(pair.x), __uint_as_float(pair.y)};
    }
  }

  // A cell's state as it is saved for backward. An LSTM's can grow by one at each step, and so outgrow fp16. Its
  // gradients are then zero, which infinity would turn into NaN.
  __device__ static float saved_state(float state) {
    constexpr float kLargestHalf = 65504;
    return ThePrecision == Precision::fp16 ? fminf(fmaxf(state, -kLargestHalf), kLargestHalf) : state;
  }

  // Two values as one word of an operand of the tensor cores.
  __device__ static unsigned operand(float2 values, float scale, int plane) {
    const float2 scaled{values.x * scale, values.y * scale};
    const unsigned high = pack_pair<Narrow>(scaled.x, scaled.y);
    return plane == 0 ? high : pack_pair<Narrow>(scaled.x - low_of<Narrow>(high), scaled.y - high_of<Narrow>(high));
  }

  // The GPU's approximate tanh is one instruction. Its error, 2^-11, is no more than that of rounding to 16 bits.
  __device__ static float tanh(float value) {
    if constexpr (!kNarrow) return tanhf(value);
    asm("tanh.approx.f32 %0, %0;" : "+f"(value));
    return value;
  }
  __device__ static float sigmoid(float value) {
    return kNarrow ? 0.5F * tanh(0.5F * value) + 0.5F : __fdividef(1, 1 + __expf(-value));
  }
};

// The power of two that brings a group of gradients into the upper part of fp16's range.
struct GradientScale {
  float scale = 1;
  float inverse = 1;

  // `largest` is this thread's largest magnitude, and the group is that of `Lanes` neighbouring lanes.
  template <int Lanes>
  __device__ static GradientScale of(float largest) {
#pragma unroll
    for (int lanes = 1; lanes < Lanes; lanes *= 2) largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, lanes));
    constexpr int kTarget = 14;
    constexpr int kBias = 127;
    constexpr int kMantissaBits = 23;
    const int exponent = max((__float_as_int(largest) >> kMantissaBits) - kTarget, 1);
    return {__int_as_float((2 * kBias - exponent) << kMantissaBits), __int_as_float(exponent << kMantissaBits)};
  }
};

__device__ inline float largest_magnitude(Quad values) {
  return fmaxf(fmaxf(fabsf(values[0]), fabsf(values[1])), fmaxf(fabsf(values[2]), fabsf(values[3])));
}

// Calls work(format) on the host, to choose a kernel.
template <class Work>
auto with_format(Precision precision, const Work& work) {
  switch (precision) {
    case Precision::fp32: return work(Format<Precision::fp32>{});
    case Precision::tf32: return work(Format<Precision::tf32>{});
    case Precision::fp16: return work(Format<Precision::fp16>{});
    default: return work(Format<Precision::bf16>{});
  }
}

}  // namespace lockstep::fused
