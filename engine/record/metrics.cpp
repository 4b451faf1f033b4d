#include "engine/record/metrics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "engine/io/parse_number.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

// The lines are flat, and there can be millions: a search for the key is ten times quicker than parsing them. A loss
// may also be nan or inf, which a JSON parser rejects.
template <class Number>
bool read_member(std::string_view line, std::string_view key, Number& value) {
  const std::size_t found = line.find(key);
  if (found == std::string_view::npos) return false;
  const std::size_t begin = line.find_first_not_of(": ", found + key.size());
  const std::size_t end = line.find_first_of(", }", begin);
  if (end == std::string_view::npos) return false;
  const std::optional<Number> number = parse_number<Number>(line.substr(begin, end - begin));
  value = number.value_or(value);
  return number.has_value();
}

// Returns what is wrong with the line, or null.
const char* read_step(std::string_view line, StepReport& step) {
  if (!line.starts_with('{') || line.rfind('}') == std::string_view::npos) return "is not a whole JSON object";
  if (!read_member(line, R"("step")", step.step)) return "has no whole number for step";
  if (!read_member(line, R"("ms")", step.ms)) return "has no number for ms";
  if (!read_member(line, R"("loss")", step.loss)) return "has no number for loss";
  read_member(line, R"("tokens")", step.tokens);
  return nullptr;
}

}  // namespace

void Curve::Bin::merge(const Bin& other) {
  *this = {count + other.count, finite + other.finite,    step_sum + other.step_sum,
           sum + other.sum,     std::min(low, other.low), std::max(high, other.high)};
}

void Curve::add(Index step, double value) {
  constexpr std::size_t kMostBins = 512;
  if (bins_.size() == kMostBins && bins_.back().count == steps_per_bin_) {
    std::vector<Bin> merged(kMostBins / 2);
    for (std::size_t i = 0; i < kMostBins; ++i) merged[i / 2].merge(bins_[i]);
    bins_ = std::move(merged);
    steps_per_bin_ *= 2;
  }
  if (bins_.empty() || bins_.back().count == steps_per_bin_) bins_.emplace_back();
  const auto place = static_cast<double>(step);
  bins_.back().merge(std::isfinite(value) ? Bin{1, 1, place, value, value, value} : Bin{.count = 1, .step_sum = place});
}

std::string read_metrics(const std::filesystem::path& file, const std::function<void(const StepReport&)>& take) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) return "";
  std::ifstream lines(file);
  std::string first_fault;
  Index damaged = 0;
  Index number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    StepReport step;
    const char* fault = read_step(line, step);
    if (fault == nullptr) take(step);
    if (fault != nullptr && !line.empty() && damaged++ == 0) first_fault = fmt::format("line {} {}", number, fault);
  }
  if (!lines.eof()) return "it could not be read to its end";
  return damaged == 0 ? "" : fmt::format("{} could not be read ({})", counted(damaged, "line"), first_fault);
}

TrainingCurves read_curves(const std::filesystem::path& file, Index warmup_steps) {
  TrainingCurves curves;
  Index steps = 0;
  curves.damage = read_metrics(file, [&](const StepReport& step) {
    if (!std::isfinite(step.loss) && !curves.first_step_not_finite) curves.first_step_not_finite = step.step;
    curves.loss.add(step.step, step.loss);
    if (++steps > warmup_steps) curves.step_ms.add(step.step, step.ms);
  });
  return curves;
}

}  // namespace lockstep
