#include "engine/io/units.hpp"

#include <fmt/format.h>

#include <cmath>

namespace lockstep {
namespace {

std::string three_digits(double value, const char* unit) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f} {}", value, size < 9.995 ? 2 : size < 99.95 ? 1 : 0, unit);
}

}  // namespace

std::string format_ms(double ms) {
  if (ms == 0) return "0 ms";
  if (std::abs(ms) < 0.1) return three_digits(ms * 1e3, "us");
  return std::abs(ms) < 999.5 ? three_digits(ms, "ms") : three_digits(ms / 1e3, "s");
}

std::string format_bytes(double bytes) {
  if (bytes < 999.5) return fmt::format("{:.0f} B", bytes);
  if (bytes < 999.5e3) return three_digits(bytes / 1e3, "kB");
  return bytes < 999.5e6 ? three_digits(bytes / 1e6, "MB") : three_digits(bytes / 1e9, "GB");
}

std::string format_share(double part, double whole) {
  const double percent = whole > 0 ? 100 * part / whole : 0;
  return fmt::format("{:.{}f}%", percent, percent != 0 && std::abs(percent) < 9.95 ? 1 : 0);
}

}  // namespace lockstep
