// What a trace may hold. docs/traces.md states these.
#pragma once

#include <cstddef>

namespace lockstep::kineto {

inline constexpr std::size_t kMostFiles = 4096;
inline constexpr std::size_t kMostTextBytes = std::size_t{64} << 30;
// Real traces expand 10 to 30 times.
inline constexpr std::size_t kMostExpansion = 200;
inline constexpr std::size_t kFreelyExpandedBytes = std::size_t{64} << 20;
// Of one event, and of all that stands before the events, or after them.
inline constexpr std::size_t kMostValueBytes = std::size_t{8} << 20;
inline constexpr std::size_t kMostKeptEvents = 50'000'000;
inline constexpr std::size_t kMostNames = 200'000;
inline constexpr std::size_t kLongestName = 512;  // a longer one is cut
inline constexpr int kMostRanks = 1'000'000;

}  // namespace lockstep::kineto
