#pragma once

#include <bit>
#include <cstdint>

namespace lockstep {

// IEEE 754's 16-bit float, as files hold it.
struct Half {
  std::uint16_t bits = 0;

  explicit operator float() const {
    const std::uint32_t shifted = (bits & 0x7fffU) << 13;
    // The product moves the exponent's bias from 15 to 127, and is right for subnormal values too.
    const float magnitude = (bits & 0x7c00U) == 0x7c00U ? std::bit_cast<float>(shifted | 0x7f800000U)
                                                        : std::bit_cast<float>(shifted) * 0x1p112F;
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
  explicit operator double() const { return static_cast<float>(*this); }
};

}  // namespace lockstep
