// The three floating-point types of a tensor, for host code that reads or writes any of them.
#pragma once

#include <cmath>
#include <type_traits>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// IEEE 754's 16-bit float: 11 bits of precision, from 6e-8 to 65,504. Device code uses __half, which has these bits.
// Neither conversion passes through a denormal float, which a thread may have been told to flush.
struct Float16 {
  std::uint16_t bits = 0;

  static Float16 from(float value) {
    const auto sign = (std::bit_cast<std::uint32_t>(value) >> 16) & 0x8000U;
    const float magnitude = std::abs(value);
    const auto with_sign = [&](std::uint32_t rest) { return Float16{static_cast<std::uint16_t>(sign | rest)}; };
    if (std::isnan(value)) return with_sign(0x7e00U);
    if (magnitude >= 65520.0F) return with_sign(kInfinity);
    if (magnitude < 0x1p-14F) return with_sign(static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F)));
    const std::uint32_t word = std::bit_cast<std::uint32_t>(magnitude) - kBetweenBiases;
    const std::uint32_t to_nearest_even = 0xfffU + ((word >> 13) & 1U);
    return with_sign((word + to_nearest_even) >> 13);
  }

  float to_float() const {
    const std::uint32_t rest = bits & 0x7fffU;
    const float magnitude = rest < 0x400U       ? static_cast<float>(rest) * 0x1p-24F
                            : rest >= kInfinity ? std::bit_cast<float>(rest << 13 | 0x7f800000U)
                                                : std::bit_cast<float>((rest << 13) + kBetweenBiases);
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }

  explicit operator float() const { return to_float(); }
  explicit operator double() const { return to_float(); }

  static constexpr std::uint32_t kInfinity = 0x7c00U;
  static constexpr std::uint32_t kBetweenBiases = (127U - 15U) << 23;  // of a float's exponent and this type's
};

template <class Value>
float widened(Value value) {
  if constexpr (std::is_same_v<Value, float>) {
    return value;
  } else {
    return value.to_float();
  }
}

template <class Value>
Value rounded_to(float value) {
  if constexpr (std::is_same_v<Value, float>) {
    return value;
  } else {
    return Value::from(value);
  }
}

// Calls body with a zero of the type that holds a floating-point `dtype` on the host.
template <class Body>
auto with_host_type(DType dtype, const Body& body) {
  if (dtype == DType::bf16) return body(BFloat16{});
  if (dtype == DType::f16) return body(Float16{});
  return body(0.0F);
}

}  // namespace lockstep
