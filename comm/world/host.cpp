#include "comm/world/host.hpp"

#include <unistd.h>

#include <array>
#include <cstdint>
#include <ctime>

#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/system_call.hpp"

namespace lockstep {
namespace {

double read_clock_ms(clockid_t clock) {
  timespec now{};
  check_call(clock_gettime(clock, &now) == 0, "reading a clock");
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

double measure_host_ghz(double ms) {
  constexpr int kRounds = 4096;
  constexpr int kAdditions = 8;
  // The empty assembly hides both values from the compiler. Some cores fold the addition of a constant away.
  std::uint64_t sum = 0;
  std::uint64_t term = 3;
  asm volatile("" : "+r"(term));
  double cycles = 0;
  double elapsed_ms = 0;
  for (const Clock::time_point start = Clock::now(); elapsed_ms < ms; elapsed_ms = ms_between(start, Clock::now())) {
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 8
      for (int i = 0; i < kAdditions; ++i) {
        sum += term;
        asm volatile("" : "+r"(sum));
      }
    }
    cycles += kRounds * kAdditions;
  }
  return cycles / elapsed_ms / 1e6;
}

double thread_cpu_ms() { return read_clock_ms(CLOCK_THREAD_CPUTIME_ID); }
double process_cpu_ms() { return read_clock_ms(CLOCK_PROCESS_CPUTIME_ID); }

double ms_since_boot() { return read_clock_ms(CLOCK_BOOTTIME); }

}  // namespace lockstep
