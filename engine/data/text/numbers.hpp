// Numbers as programs and people write them. `mark` is the decimal mark: '.' or ','.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "engine/data/text/words.hpp"

namespace lockstep {

// Also takes thousands separators, a currency sign, percent, other minus signs and Fortran's D. Nothing if the text is
// anything else, or is not finite.
std::optional<double> parse_written_number(std::string_view text, char mark);
// True, false, yes and no.
std::optional<bool> parse_truth(std::string_view text);
// Empty, NA, NaN, inf, #DIV/0! and the like.
bool marks_missing_number(std::string_view text);
// The fewer of those that could not be the name of a class or an id.
bool marks_missing_name(std::string_view text);

constexpr std::array<double, 23> kPowersOfTen{1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                              1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
constexpr std::ptrdiff_t kShortNumberBytes = 10;

// The fastest way, for what most cells hold: a sign, a mark and up to eight digits, which are converted all at once.
// Returns where those end, or null if there is no digit. It reads kShortNumberBytes, whatever they are.
inline const char* scan_short_number(const char* at, char mark, float& value) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  const auto load = [](const char* from) {
    std::uint64_t word = 0;
    std::memcpy(&word, from, sizeof word);
    return word ^ (kEachByte * '0');
  };
  const auto count_digits = [](std::uint64_t word) {
    return std::countr_zero((word | (word + kEachByte * (0x80 - 10))) & (kEachByte * 0x80)) >> 3;
  };
  const int minus = *at == '-' ? 1 : 0;
  at += minus;
  std::uint64_t word = load(at);
  const int whole = count_digits(word);
  int count = whole;
  if (whole < 8 && at[whole] == mark) {
    const std::uint64_t after_mark = ~std::uint64_t{0} << 8 * whole;
    word = (word & ~after_mark) | (load(++at) & after_mark);
    count = count_digits(word);
  }
  if (count == 0) return nullptr;
  // Neighbours join into twos, fours and eight.
  word <<= 64 - 8 * count;
  word = (word * (10 << 8 | 1)) >> 8 & 0x00ff00ff00ff00ff;
  word = (word * (100 << 16 | 1)) >> 16 & 0x0000ffff0000ffff;
  const auto digits = static_cast<std::int32_t>((word * (10'000ULL << 32 | 1)) >> 32);
  const auto magnitude = static_cast<float>(digits / kPowersOfTen[count - whole]);
  value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) | static_cast<std::uint32_t>(minus) << 31);
  return at + count;
}

// For nearly all other cells: -12.5e-3. Returns where the number ends, or null if it takes more
// care. The text must end in a character that no number has. Up to 15 digits the result is the nearest double, since
// both the digits and the power of ten are exact; with more it is within two units of its last place, which fp32 never
// sees.
inline const char* scan_plain_number(const char* at, char mark, double& value) {
  constexpr int kMostDigits = 19;  // that 64 bits hold
  const bool negative = *at == '-';
  at += negative ? 1 : 0;
  std::uint64_t digits = 0;
  const auto scan_digits = [&] {
    const char* const first = at;
    for (; is_digit(*at); ++at) digits = 10 * digits + (*at - '0');
    return at - first;
  };
  const char* const start = at;
  std::ptrdiff_t count = scan_digits();
  std::ptrdiff_t exponent = 0;
  if (*at == mark) {
    ++at;
    exponent = -scan_digits();
    count -= exponent;
  }
  if (count == 0) return nullptr;
  for (const char* lead = start; count > kMostDigits; ++lead) {
    if (*lead != '0' && *lead != mark) return nullptr;
    count -= *lead == '0' ? 1 : 0;
  }
  const auto whole = static_cast<double>(digits);
  if (*at == 'e' || *at == 'E') {
    const bool down = *++at == '-';
    at += down || *at == '+' ? 1 : 0;
    digits = 0;
    const std::ptrdiff_t length = scan_digits();
    if (length == 0 || length > 3) return nullptr;
    exponent += static_cast<std::ptrdiff_t>(digits) * (down ? -1 : 1);
  }
  const auto power = static_cast<std::size_t>(exponent > 0 ? exponent : -exponent);
  if (power >= kPowersOfTen.size()) return nullptr;
  constexpr std::array<double, 2> kSigns{1, -1};  // a branch on the sign would be wrong half the time
  value = kSigns[negative ? 1 : 0] * (exponent > 0 ? whole * kPowersOfTen[power] : whole / kPowersOfTen[power]);
  return at;
}

}  // namespace lockstep
