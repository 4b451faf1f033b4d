// The number formats and integer helpers that host and device code share.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define LOCKSTEP_HOST_DEVICE __host__ __device__
#else
#define LOCKSTEP_HOST_DEVICE
#endif

namespace lockstep {

using Index = std::int64_t;

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20;

template <class Integer, class Divisor>
LOCKSTEP_HOST_DEVICE constexpr Integer ceil_div(Integer value, Divisor divisor) {
  return static_cast<Integer>((value + divisor - 1) / divisor);
}

template <class Integer, class Multiple>
LOCKSTEP_HOST_DEVICE constexpr Integer round_up(Integer value, Multiple multiple) {
  return static_cast<Integer>(ceil_div(value, multiple) * multiple);
}

// The top half of a float: the same range, 8 bits of precision. Device code uses __nv_bfloat16, which has these bits.
struct BFloat16 {
  std::uint16_t bits = 0;

  static BFloat16 from(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    if ((word & 0x7fffffffU) > 0x7f800000U) return {0x7fc0};  // rounding could turn a NaN into a number
    const std::uint32_t to_nearest_even = 0x7fffU + ((word >> 16) & 1U);
    return {static_cast<std::uint16_t>((word + to_nearest_even) >> 16)};
  }

  float to_float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }
};

enum class DType { f32, bf16, i32, f16 };

LOCKSTEP_HOST_DEVICE constexpr Index size_of(DType dtype) {
  return dtype == DType::bf16 || dtype == DType::f16 ? 2 : 4;
}

// How matrix products are done. Master weights, cell state and accumulation are fp32 in all four.
enum class Precision { fp32, tf32, bf16, fp16 };

constexpr DType operand_type(Precision precision) {
  return precision == Precision::bf16 ? DType::bf16 : precision == Precision::fp16 ? DType::f16 : DType::f32;
}

constexpr const char* name_of(Precision precision) {
  constexpr const char* kNames[]{"fp32", "tf32", "bf16", "fp16"};
  return kNames[static_cast<int>(precision)];
}

}  // namespace lockstep
