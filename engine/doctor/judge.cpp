#include "engine/doctor/judge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "engine/io/plural.hpp"
#include "kernels/runtime/probe/compatibility.hpp"

namespace lockstep::doctor {
namespace {

std::vector<Check> judge_software(const Readings& readings, int index) {
  const RankReadings& rank = readings.ranks[index];
  const RankReadings& first = readings.ranks.front();
  std::vector<Check> checks;
  if (rank.driver_cuda > 0 || rank.cards_on_bus > 0) {
    Check& driver = checks.emplace_back(Check{.name = "driver", .normal = "the same on all machines"});
    if (rank.driver_cuda > 0) {
      driver.measured = fmt::format("{}, for CUDA up to {}", rank.driver.empty() ? kUnknown : rank.driver,
                                    cuda_version_text(rank.driver_cuda));
      driver.expect(rank.driver == first.driver, Status::note,
                    "It differs from rank 0's. Match them before comparing the machines' times.");
    }
  }
  for (const std::string& library : rank.libraries) {
    checks.push_back(Check{.name = "library", .measured = library, .normal = "the same on all ranks"}.expect(
        std::ranges::count(first.libraries, library) > 0, Status::problem,
        "Rank 0 has another version. Ranks with different versions of MPI or NCCL can hang: install the same "
        "everywhere, and check LD_LIBRARY_PATH."));
  }
  Check environment{
      .name = "environment",
      .measured = rank.settings.empty() ? "no such switch is set" : fmt::format("{}", fmt::join(rank.settings, " ")),
      .normal = "no debugging switch"};
  checks.push_back(environment.expect(rank.settings.empty(), rank.why_no_gpu.empty() ? Status::problem : Status::note,
                                      "These variables make the host wait for each kernel, or turn off NCCL's fastest "
                                      "ways between GPUs. Unset them, unless you need them to avoid a hang."));
  if (!rank.nccl_footprint.empty()) {
    checks.push_back(
        Check{.name = "NCCL's footprint",
              .measured = fmt::format("{}", fmt::join(rank.nccl_footprint, " ")),
              .normal = "left to Lockstep"}
            .expect(false, Status::note,
                    "These override the share of the GPU that Lockstep leaves for NCCL. A larger share slows the "
                    "backward pass, and a smaller one slows the exchange. They come from the environment, "
                    "~/.nccl.conf or /etc/nccl.conf."));
  }
  for (Check& check : checks) {
    check.topic = "Software";
    check.ranks = {index};
  }
  return checks;
}

// Keeps the checks of a topic together, and those of one name within it.
void add_check(std::vector<Check>& checks, const Check& check) {
  const auto outcome = [](const Check& each) {
    return std::tie(each.topic, each.name, each.measured, each.normal, each.status, each.remedy);
  };
  const auto same = std::ranges::find(checks, outcome(check), outcome);
  if (same != checks.end()) {
    same->ranks.insert(same->ranks.end(), check.ranks.begin(), check.ranks.end());
    return;
  }
  auto last = std::find_if(checks.rbegin(), checks.rend(),
                           [&](const Check& each) { return each.topic == check.topic && each.name == check.name; });
  if (last == checks.rend())
    last = std::find_if(checks.rbegin(), checks.rend(), [&](const Check& each) { return each.topic == check.topic; });
  checks.insert(last == checks.rend() ? checks.end() : last.base(), check);
}

}  // namespace

std::string format_ranges(const std::vector<int>& sorted) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < sorted.size(); first = ++last) {
    while (last + 1 < sorted.size() && sorted[last + 1] == sorted[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(sorted[first]) : fmt::format("{}-{}", sorted[first], sorted[last]));
  }
  return fmt::format("{}", fmt::join(ranges, ","));
}

std::vector<Check> judge(const Readings& readings) {
  std::vector<Check> checks;
  const auto for_each_rank = [&](std::vector<Check> (*judge_rank)(const Readings&, int)) {
    for (int rank = 0; rank < static_cast<int>(readings.ranks.size()); ++rank) {
      for (const Check& check : judge_rank(readings, rank)) add_check(checks, check);
    }
  };
  for_each_rank(judge_gpus);
  for (const Check& check : judge_exchange(readings)) add_check(checks, check);
  for (const Check& check : judge_other_transports(readings)) add_check(checks, check);
  for_each_rank(judge_cpu);
  for_each_rank(judge_software);
  return checks;
}

std::string verdict_of(const std::vector<Check>& checks) {
  std::vector<std::string> names;
  for (const Check& check : checks) {
    if (check.status == Status::problem && std::ranges::count(names, check.name) == 0) names.push_back(check.name);
  }
  const std::string found = names.empty()
                                ? "No problem found."
                                : fmt::format("{}: {}.", counted(names.size(), "problem"), fmt::join(names, "; "));
  const auto unknown = std::ranges::count(checks, Status::unknown, &Check::status);
  return unknown == 0 ? found : fmt::format("{} {} could not be made.", found, counted(unknown, "check"));
}

}  // namespace lockstep::doctor
