// Ranks get in each other's way, or do each other's work.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "engine/diagnosis/analysis.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

// The exchange counts too: ranks on one GPU cannot use NCCL's fast paths, and one rank would need no exchange at all.
void check_shared_gpus(Analysis& analysis, std::size_t gpus) {
  const RankProfile& rank = analysis.run.ranks.front();
  const ReplayProfile& alone = rank.replay;
  const double alone_ms = alone.own_ms + alone.optimizer_ms;
  const double in_the_way_ms = analysis.take_compute(alone_ms > 0 ? analysis.unexplained.compute_ms() - alone_ms : 0);
  const double exchange_ms = analysis.take(Part::exchange, analysis.step_ms);
  Finding finding{
      .cause = cause::kSharedDevice,
      .title = fmt::format("{} ranks share {}", analysis.run.ranks.size(), counted(gpus, "GPU")),
      .ms_per_step = in_the_way_ms + exchange_ms + analysis.take(Part::launch, analysis.step_ms),
      .evidence = fmt::format(
          "They take turns on it, which adds {} to a rank's compute, and gradients go through the host in {}.",
          format_ms(in_the_way_ms), format_ms(exchange_ms)),
      .advice =
          "Start one rank for each GPU. If there are more GPUs, see that CUDA_VISIBLE_DEVICES does not hide them.",
      .launcher_changes = {{setting::kRanks, std::to_string(gpus)}}};
  if (gpus == 1 && alone.larger_ms > 0) finding.predicted_step_ms = alone.larger_ms + alone.optimizer_ms;
  for (std::size_t index = 0; index < analysis.run.ranks.size(); ++index) {
    const RankProfile& each = analysis.run.ranks[index];
    analysis.lost_to_sharing[index] =
        std::max(0.0, each.account.compute_ms() - each.replay.own_ms - each.replay.optimizer_ms);
  }
  analysis.report(std::move(finding));
}

// How many threads want each of the rank's cores, at worst.
Index crowding(const MachineProfile& machine) {
  return machine.sharers.size() > 1 ? ceil_div(std::ssize(machine.sharers) * machine.threads, machine.shared_cores) : 1;
}

// Each hop of an allreduce between CPU ranks waits until the next rank has a core. That makes the sum of one number
// slow too, which a link with little bandwidth does not.
bool exchange_waits_for_cores(const Analysis& analysis) {
  constexpr double kSlowestMemoryGbPerS = 0.1;
  const RunProfile& run = analysis.run;
  const std::optional<Link> link = analysis.link();
  return analysis.on_one_machine() && (!link || analysis.link_is_blameless() || link->gb_per_s > kSlowestMemoryGbPerS ||
                                       run.transfer_ms() < 10 * run.bucket_count() * run.small_exchange_ms);
}

void check_shared_cores(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  const RankProfile& rank =
      run.ranks[analysis.slowest_rank([](const RankProfile& each) { return crowding(each.machine); })];
  const MachineProfile& machine = rank.machine;
  if (crowding(machine) == 1) return;

  // Time off the core shows in compute if the scheduler cuts in, and in the waits if a rank runs its whole step first.
  double most_ms = static_cast<double>(crowding(machine) - 1) * rank.host.on_core_ms;
  double cost_ms = 0;
  if (run.device == DeviceKind::cpu) {
    most_ms = std::min(most_ms, analysis.step_ms - rank.host.on_core_ms);
    for (std::size_t index = 0; index < run.ranks.size(); ++index) {
      const RankProfile& each = run.ranks[index];
      analysis.lost_to_sharing[index] =
          std::min(each.host.off_core_ms, static_cast<double>(crowding(each.machine) - 1) * each.host.on_core_ms);
    }
    const double busy_ms =
        analysis.unexplained.compute_ms() + analysis.unexplained[Part::input] + analysis.unexplained[Part::other];
    cost_ms = analysis.take_compute(std::min(most_ms, busy_ms - rank.host.on_core_ms));
    for (const Part part : {Part::exchange, Part::other}) cost_ms += analysis.take(part, most_ms - cost_ms);
    if (exchange_waits_for_cores(analysis)) cost_ms += analysis.take(Part::exchange, analysis.step_ms);
  } else {
    cost_ms = analysis.take(Part::launch, analysis.step_ms);
  }

  const std::string who =
      machine.sharers.size() == run.ranks.size()
          ? fmt::format("{} ranks share {}", run.ranks.size(), counted(machine.shared_cores, "core"))
          : fmt::format("Ranks {} share {}", fmt::join(machine.sharers, machine.sharers.size() == 2 ? " and " : ", "),
                        counted(machine.shared_cores, "core"));
  Finding finding{.cause = cause::kSharedDevice,
                  .title = who,
                  .ms_per_step = cost_ms,
                  .evidence = fmt::format("Their {} take turns there, so each rank runs for only {} of its step.",
                                          counted(std::ssize(machine.sharers) * machine.threads, "thread"),
                                          format_share(rank.host.on_core_ms, analysis.step_ms)),
                  .predicted_step_ms = analysis.step_ms - cost_ms};
  if (machine.machine_cores >= machine.machine_ranks * machine.threads) {
    finding.advice =
        fmt::format("The machine has {} cores. Remove whatever pins the ranks together, such as taskset or {}.",
                    machine.machine_cores, setting::kCpuSet);
    finding.launcher_changes = {{setting::kBindTo, "none"}};
    finding.changes = {{setting::kThreads, std::to_string(machine.threads)}};
  } else if (machine.machine_cores >= machine.machine_ranks) {
    finding.advice = "Give each rank only its part of the cores.";
    finding.changes = {{setting::kThreads, std::to_string(machine.machine_cores / machine.machine_ranks)}};
    finding.predicted_step_ms.reset();
  } else {
    finding.advice = "Start no more ranks than there are cores.";
    finding.launcher_changes = {
        {setting::kRanks, std::to_string(run.rank_count() * machine.machine_cores / machine.machine_ranks)}};
    *finding.predicted_step_ms +=
        rank.host.on_core_ms * (static_cast<double>(machine.machine_ranks) / machine.machine_cores - 1);
  }
  if (!analysis.significant(2 * cost_ms)) analysis.note(fmt::format("{}, at no great cost. {}", who, finding.advice));
  analysis.report(std::move(finding));
}

}  // namespace

void check_shared_devices(Analysis& analysis) {
  std::set<std::string> gpus;
  for (const RankProfile& rank : analysis.run.ranks) gpus.insert(rank.machine.gpu_identity);
  if (analysis.run.device == DeviceKind::cuda && gpus.size() < analysis.run.ranks.size())
    return check_shared_gpus(analysis, gpus.size());
  check_shared_cores(analysis);
}

void check_duplicated_work(Analysis& analysis) {
  const double repeated = analysis.run.repeated_share;
  if (repeated <= 0) return;
  const RankProfile& rank = analysis.run.ranks.front();
  // A share of half the size may take more than half the time, so a replay is better than the count.
  const double kept = rank.replay.own_ms > 0 ? std::min(1.0, rank.replay.fair_ms / rank.replay.own_ms) : 1 - repeated;
  double cost_ms = 0;
  for (const Part part : {Part::forward, Part::backward})
    cost_ms += analysis.take(part, (1 - kept) * analysis.unexplained[part]);
  for (const Part part : {Part::input, Part::copy})
    cost_ms += analysis.take(part, repeated * analysis.unexplained[part]);

  const std::string evidence = fmt::format(
      "Each rank trains on {:.3g} samples a step. Comparing the samples' ids shows that {} of all that work repeats "
      "another rank's.",
      rank.work.samples, format_share(repeated, 1));
  if (!analysis.significant(2 * cost_ms))
    analysis.note("Ranks train on the same samples, though a smaller share would be no quicker. " + evidence);
  analysis.report({.cause = cause::kDuplicatedWork,
                   .title = "Ranks train on the same samples",
                   .ms_per_step = cost_ms,
                   .evidence = evidence,
                   .advice = "Give each rank its own share of the batch.",
                   .changes = {{setting::kShard}},
                   .predicted_step_ms = analysis.step_ms - cost_ms + analysis.extra_exposure_ms(kept)});
}

}  // namespace lockstep
