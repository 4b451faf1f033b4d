#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/doctor/judge.hpp"
#include "engine/io/plural.hpp"

namespace lockstep::doctor {
namespace {

// The rank, and those that may run on one of its hardware threads.
struct CoreSharing {
  std::vector<int> ranks;
  int threads = 0;  // that they have together
  int on_host = 0;  // ranks, whether they share or not

  bool oversubscribed() const { return static_cast<int>(ranks.size()) > threads; }
};

CoreSharing sharing_of(const Readings& readings, const RankReadings& own) {
  CoreSharing sharing;
  std::set<int> threads;
  for (std::size_t index = 0; index < readings.ranks.size(); ++index) {
    const RankReadings& other = readings.ranks[index];
    if (other.host != own.host) continue;
    ++sharing.on_host;
    if (std::ranges::find_first_of(other.cpu.allowed, own.cpu.allowed) == other.cpu.allowed.end()) continue;
    sharing.ranks.push_back(static_cast<int>(index));
    threads.insert(other.cpu.allowed.begin(), other.cpu.allowed.end());
  }
  sharing.threads = std::min(static_cast<int>(threads.size()), own.cpu.on_machine);
  return sharing;
}

Check check_clock(const CpuReadings& cpu) {
  constexpr double kSlowestHealthyGhz = 1.2;
  Check check{.name = "clock", .normal = "2 GHz or more (its rating is unknown)"};
  if (cpu.base_ghz && cpu.boost_ghz) {
    check.normal = fmt::format("{:.1f} to {:.1f} GHz, as rated", *cpu.base_ghz, *cpu.boost_ghz);
  } else if (cpu.base_ghz >= kSlowestHealthyGhz) {
    check.normal = fmt::format("{:.1f} GHz or more, as rated", *cpu.base_ghz);
  } else if (cpu.boost_ghz) {
    check.normal = fmt::format("up to {:.1f} GHz, as rated", *cpu.boost_ghz);
  }
  if (!cpu.clock_ghz) return check;
  check.measured = fmt::format("{:.1f} GHz", *cpu.clock_ghz);
  const double least =
      std::max(kSlowestHealthyGhz, cpu.base_ghz ? 0.75 * *cpu.base_ghz : 0.45 * cpu.boost_ghz.value_or(0));
  const bool capped = cpu.limit_ghz && *cpu.limit_ghz < least;
  return check.expect(
      *cpu.clock_ghz >= least, Status::problem,
      capped ? fmt::format("Linux caps it at {:.1f} GHz, which slows every launch. Raise the cap with `cpupower "
                           "frequency-set {}`, or choose another power profile.",
                           *cpu.limit_ghz, setting::kMax)
             : "The CPU is held back, which slows every launch. Check the governor, the cooling, the power supply "
               "and the firmware's power settings (BD PROCHOT pins Intel CPUs near 800 MHz).");
}

Check check_governor(const CpuReadings& cpu) {
  Check check{.name = "governor", .normal = "performance, or one that follows load"};
  if (cpu.governor.empty()) return check;
  // With these two drivers the CPU sets its own clock, and "powersave" follows the load too.
  const bool self_scaling = cpu.scaling_driver == "intel_pstate" || cpu.scaling_driver == "amd-pstate-epp";
  const bool pinned_low = cpu.governor == "powersave" && !self_scaling;
  check.measured = cpu.scaling_driver.empty() ? cpu.governor : fmt::format("{} ({})", cpu.governor, cpu.scaling_driver);
  return check.expect(!pinned_low && cpu.governor != "conservative" && cpu.governor != "userspace",
                      pinned_low ? Status::problem : Status::note,
                      fmt::format("The governor is Linux's rule for the CPU's clock, and this one keeps it low under "
                                  "load. As root, run `cpupower frequency-set {} performance`.",
                                  setting::kGovernor));
}

Check check_binding(const CpuReadings& cpu, const CoreSharing& sharing) {
  Check check{.name = "binding", .normal = "2 cores or more, if there are enough"};
  if (cpu.allowed.empty()) return check;
  const auto threads = static_cast<int>(cpu.allowed.size());
  check.measured = threads >= cpu.on_machine
                       ? "none: " + counted(cpu.on_machine, "CPU")
                       : fmt::format("{}: {} of {} CPUs", counted(cpu.allowed_cores, "core"), threads, cpu.on_machine);
  const bool confined = cpu.allowed_cores == 1 && threads * sharing.on_host < cpu.on_machine;
  return check.expect(
      !confined, Status::problem,
      fmt::format("The rank is bound to one core, so its loader, its exchange and its steps take turns there while "
                  "other cores are free. Pass `{} none` to mpirun, or raise {} under Slurm.",
                  setting::kBindTo, setting::kCpusPerTask));
}

Check check_sharing(const CpuReadings& cpu, const CoreSharing& sharing) {
  Check check{.name = "sharing", .normal = "a CPU or more for each rank"};
  if (cpu.allowed.empty()) return check;
  check.measured = sharing.ranks.size() == 1
                       ? "with no other rank"
                       : fmt::format("{} ranks on {}", sharing.ranks.size(), counted(sharing.threads, "CPU"));
  const bool short_of_cpus = sharing.on_host > cpu.on_machine;
  if (short_of_cpus) check.measured = fmt::format("{} ranks on {}", sharing.on_host, counted(cpu.on_machine, "CPU"));
  return check.expect(
      !sharing.oversubscribed() && !short_of_cpus, Status::problem,
      short_of_cpus ? fmt::format("The ranks take turns. Start at most {} on this machine.", cpu.on_machine)
                    : fmt::format("The ranks take turns, though the machine has more CPUs. Pass `{} none` to mpirun, "
                                  "and drop any taskset or {}.",
                                  setting::kBindTo, setting::kCpuSet));
}

Check check_time_on_core(const CpuReadings& cpu, const CoreSharing& sharing) {
  const double fair =
      sharing.oversubscribed() ? static_cast<double>(sharing.threads) / static_cast<double>(sharing.ranks.size()) : 1;
  Check check{.name = "time on a core",
              .normal = fair < 1 ? fmt::format("{:.0f}% with that sharing", 100 * fair) : "90% or more"};
  if (!cpu.time_on_core) return check;
  check.measured = fmt::format("{:.0f}%", 5 * std::round(20 * *cpu.time_on_core));  // so that like ranks share a line
  // Three ranks on two CPUs get a half, a half and a whole.
  return check.expect(*cpu.time_on_core >= (fair < 1 ? 0.65 * fair : 0.8), Status::problem,
                      "For the rest of the time another program has the core (`top` shows which), or a container's "
                      "quota stops the rank. All ranks wait for the slowest.");
}

}  // namespace

std::vector<Check> judge_cpu(const Readings& readings, int rank) {
  const RankReadings& own = readings.ranks[rank];
  const CoreSharing sharing = sharing_of(readings, own);
  std::vector checks{check_clock(own.cpu), check_governor(own.cpu), check_binding(own.cpu, sharing)};
  if (sharing.on_host > 1) checks.push_back(check_sharing(own.cpu, sharing));
  checks.push_back(check_time_on_core(own.cpu, sharing));
  for (Check& check : checks) {
    check.topic = fmt::format("CPU of {}: {}", own.host, own.cpu.name.empty() ? kUnknown : own.cpu.name);
    check.ranks = {rank};
  }
  return checks;
}

}  // namespace lockstep::doctor
