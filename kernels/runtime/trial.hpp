// Temporary: switches between variants, and times the host's calls, for one measurement on a GPU.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace lockstep {

inline bool trying(const char* word) {
  static const char* const words = std::getenv("LOCKSTEP_TRY");
  return words != nullptr && std::string_view(words).find(word) != std::string_view::npos;
}

struct Laps_ {
  double us[4]{};
  int count[4]{};
  std::size_t nodes = 0;
  ~Laps_() {
    if (!trying("laps") || count[3] == 0) return;
    const char* names[]{"capture", "update", "instantiate", "launch"};
    std::fprintf(stderr, "  graph of %zu:", nodes);
    for (int i = 0; i < 4; ++i) std::fprintf(stderr, " %s %d x %.1f", names[i], count[i], us[i] / (count[i] + 1e-9));
    std::fprintf(stderr, "\n");
  }
};

struct Stopwatch_ {
  std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
  void lap(Laps_& laps, int which) {
    const auto now = std::chrono::steady_clock::now();
    laps.us[which] += std::chrono::duration<double, std::micro>(now - since).count();
    ++laps.count[which];
    since = now;
  }
};

}  // namespace lockstep
