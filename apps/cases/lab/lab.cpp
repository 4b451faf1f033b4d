#include "apps/cases/lab/lab.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "apps/diagnose/launch.hpp"
#include "comm/world/cores.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"
#include "engine/profile/step_times.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::classic {
namespace {

diagnose::Launch launch_for(const Trial& trial, const Conditions& conditions) {
  std::istringstream words(trial.command);
  diagnose::Launch launch{.ranks = trial.ranks == Ranks::two ? 2 : 1};
  words >> launch.program;
  Arguments& flags = launch.flags = {std::istream_iterator<std::string>(words), {}};
  flags.insert(flags.end(), {"--steps", std::to_string(trial.steps)});
  if (trial.ranks == Ranks::two_rehearsed) flags.insert(flags.end(), {"--rehearse", "2", "--link", trial.link.name});
  // One rank must not get the core that a second would have.
  if (!conditions.on_gpu()) flags.insert(flags.end(), {"--device", "cpu", "--threads", "1"});
  if (trial.ranks == Ranks::two) launch.launcher_flags = {"--bind-to", "none"};
  return launch;
}

// "03-raw-two-ranks"
std::string folder_name(std::size_t number, const std::string& name) {
  std::string folder = fmt::format("{:02}-", number);
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) {
      folder += static_cast<char>(std::tolower(letter));
    } else if (folder.back() != '-') {
      folder += '-';
    }
  }
  return folder;
}

}  // namespace

Index Conditions::steps(Index wanted, double expected_step_ms, double seconds) const {
  constexpr double kFewest = 6;  // half of them are the warm-up
  constexpr double kQuickShare = 0.02;
  if (on_gpu() && !quick) return wanted;
  const double fit = 1e3 * seconds * (quick ? kQuickShare : 1) / expected_step_ms;
  return static_cast<Index>(std::min(std::max(fit, kFewest), static_cast<double>(wanted)));
}

double Run::step_ms_with(Index samples) const {
  std::vector<double> times;
  for (const StepReport& step : steps) {
    if (step.step > result.warmup_steps && step.tokens == samples) times.push_back(step.ms);
  }
  if (times.empty()) throw std::runtime_error(fmt::format("the run {} has no timed batch of {}", name, samples));
  return quantile(times, 0.5);
}

Conditions find_conditions(const World& world, std::optional<DeviceKind> wanted) {
  const GpuCensus census = wanted == DeviceKind::cpu ? GpuCensus{} : count_gpus();
  if (wanted == DeviceKind::cuda && census.count == 0)
    throw InputError(fmt::format("--device cuda: {}; use --device cpu", census.why_none));
  return {.device = census.count > 0 ? DeviceKind::cuda : DeviceKind::cpu,
          .gpus = census.count,
          .cores = find_core_share(world).threads};
}

MachineLab::MachineLab(const World& world, Conditions given, std::filesystem::path folder, Progress progress)
    : Lab(std::move(given)), world_(world), folder_(std::move(folder)), progress_(std::move(progress)) {}

Run MachineLab::run(const Trial& trial) {
  const std::string name = trial.name + (trial.ranks == Ranks::two_rehearsed ? " (rehearsed)" : "");
  progress_(fmt::format("{:>2}. {:<44} {:>12}", runs_.size() + 1, name, counted(trial.steps, "step")));
  const diagnose::Launch launch = launch_for(trial, conditions);
  Run run{diagnose::run_trainer(launch, folder_ / folder_name(runs_.size() + 1, trial.name)),
          diagnose::command_line(launch)};
  run.name = trial.name;
  if (!run.curves.damage.empty())
    throw std::runtime_error(fmt::format("the metrics of {} are damaged: {}", run.name, run.curves.damage));
  read_metrics(run.folder / "metrics.jsonl", [&](const StepReport& step) { run.steps.push_back(step); });
  std::filesystem::remove(run.folder / "model.safetensors");  // it is large, and no case needs it
  progress_(fmt::format(" of {}\n", format_ms(run.step_ms())));
  return runs_.emplace_back(std::move(run));
}

}  // namespace lockstep::classic
