#pragma once

#include <cstdint>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// Keeps the uses of one seed independent of each other.
enum class RandomUse : std::uint64_t { weights = 1, shuffle, lengths, data, dropout, compression };

// Counter-based random numbers: a value is a hash of what it is for (seed, use, sample, time step, column), with no
// state that advances. So it is the same on any device, on any rank and in any order.
class RandomKey {
 public:
  RandomKey() = default;
  RandomKey(std::uint64_t seed, RandomUse use) : bits_(mix(mix(seed) + static_cast<std::uint64_t>(use))) {}

  LOCKSTEP_HOST_DEVICE RandomKey child(std::uint64_t index) const {
    RandomKey key;
    key.bits_ = mix(bits_ + mix(index));
    return key;
  }

  // Uniform in [0, bound). The modulo's bias is below bound / 2^64.
  std::uint64_t below(std::uint64_t bound) const { return bits_ % bound; }

  // Uniform in [0, 1). This runs for every element, so it keeps to 32-bit arithmetic, which a GPU does natively.
  LOCKSTEP_HOST_DEVICE float uniform(std::uint32_t index) const {
    std::uint32_t word = index * 0x9e3779b9U + static_cast<std::uint32_t>(bits_);
    word = (word ^ (word >> 16)) * 0x85ebca6bU + static_cast<std::uint32_t>(bits_ >> 32);
    word = (word ^ (word >> 13)) * 0xc2b2ae35U;
    return static_cast<float>((word ^ (word >> 16)) >> 8) * 0x1p-24F;
  }

  // Uniform in [-1, 1).
  LOCKSTEP_HOST_DEVICE float symmetric(std::uint32_t index) const { return 2 * uniform(index) - 1; }

 private:
  // SplitMix64's output function.
  LOCKSTEP_HOST_DEVICE static std::uint64_t mix(std::uint64_t word) {
    word += 0x9e3779b97f4a7c15ULL;
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9ULL;
    word = (word ^ (word >> 27)) * 0x94d049bb133111ebULL;
    return word ^ (word >> 31);
  }

  std::uint64_t bits_ = 0;
};

}  // namespace lockstep
