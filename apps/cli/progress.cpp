#include "apps/cli/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "apps/cli/score_text.hpp"

namespace lockstep {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
// A line that wrapped in a narrow terminal could not be redrawn.
constexpr const char* kWrapOff = "\x1b[?7l";
constexpr const char* kWrapOn = "\x1b[?7h";

std::string format_duration(double ms) {
  const auto seconds = static_cast<Index>(std::ceil(ms / 1000));
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

}  // namespace

bool output_is_terminal() {
  const char* terminal = std::getenv("TERM");
  if (isatty(STDOUT_FILENO) == 0 || terminal == nullptr || std::string_view(terminal) == "dumb") return false;
  if (std::getenv("OMPI_COMM_WORLD_RANK") == nullptr) return true;
  std::error_code unreadable;
  const std::string target = std::filesystem::read_symlink(fmt::format("/proc/{}/fd/1", getppid()), unreadable);
  return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
}

bool Progress::is_due(Index step) const {
  constexpr Index kPlainLines = 20;
  constexpr double kRedrawMs = 100;
  constexpr double kLongestSilenceMs = 30'000;
  const double silent_ms = ms_between(shown_, Clock::now());
  if (step == 1 || step == steps_) return true;
  if (terminal_) return silent_ms > kRedrawMs;
  return step % ceil_div(steps_, kPlainLines) == 0 || silent_ms > kLongestSilenceMs;
}

std::string Progress::on_step(const StepReport& report) {
  ++recent_steps_;
  recent_tokens_ += report.tokens;
  recent_ms_ += report.ms;
  recent_loss_ += report.loss;
  if (!is_due(report.step)) return "";

  const auto count = static_cast<double>(recent_steps_);
  const std::string total = fmt::to_string(steps_);
  const std::string line =
      fmt::format("step {:>{}}/{}  loss {:.4f}  {:>7} tokens/s  {} left", report.step, total.size(), total,
                  recent_loss_ / count, format_count(1000 * static_cast<double>(recent_tokens_) / recent_ms_),
                  format_duration(recent_ms_ / count * static_cast<double>(steps_ - report.step)));
  shown_ = Clock::now();
  recent_steps_ = recent_tokens_ = 0;
  recent_ms_ = recent_loss_ = 0;
  if (!terminal_) return line + "\n";

  constexpr Index kWidth = 16;
  const Index filled = kWidth * report.step / steps_;
  bar_open_ = report.step < steps_;
  return fmt::format("{}{}[{}{}] {}{}{}", kClearLine, kWrapOff, std::string(filled, '#'),
                     std::string(kWidth - filled, '.'), line, kWrapOn, bar_open_ ? "" : "\n");
}

std::string Progress::on_epoch(const EpochResult& epoch) {
  if (epoch.step == steps_) return "";  // the closing lines have it
  const char* clear = bar_open_ ? kClearLine : "";
  bar_open_ = false;
  return fmt::format("{}{}\n", clear, epoch_text(epoch));
}

std::string Progress::close() { return std::exchange(bar_open_, false) ? "\n" : ""; }

std::string format_count(double count) {
  if (count < 999.5) return fmt::format("{:.0f}", count);
  if (count < 999.5e3) return fmt::format("{:.3g} k", count / 1e3);
  if (count < 999.5e6) return fmt::format("{:.3g} M", count / 1e6);
  return fmt::format("{:.3g} G", count / 1e9);
}

}  // namespace lockstep
