// The device waits for its own host: for a batch, a copy, memory or a launch.
#include <fmt/format.h>

#include <algorithm>

#include "engine/diagnosis/analysis.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

struct Suspect {
  const RankProfile& rank;
  std::optional<int> culprit;
  std::string whose;  // "Rank 1's", or "The"
};

Suspect suspect_for(const Analysis& analysis, Part part) {
  const std::optional<int> culprit = analysis.culprit(part);
  const int worst = analysis.slowest_rank([&](const RankProfile& rank) { return rank.account[part]; });
  return {analysis.run.ranks[worst], culprit, culprit ? fmt::format("Rank {}'s", *culprit) : "The"};
}

std::string waiting_rank(const Analysis& analysis, const Suspect& suspect) {
  if (!suspect.culprit) return "";
  const int waiter = analysis.slowest_rank([](const RankProfile& rank) { return rank.account[Part::peer_wait]; });
  return fmt::format(" Rank {} then waits {} for that rank inside the allreduce; the link does not cause that wait.",
                     waiter, format_ms(analysis.run.ranks[waiter].account[Part::peer_wait]));
}

// Once nothing stalls the host it runs ahead again, and launches show only where queueing a step outlasts the step.
double launch_saved_ms(const RankProfile& rank) {
  return std::min(rank.account[Part::launch],
                  std::max(0.0, rank.account.compute_ms() + rank.account[Part::launch] - rank.host.queue_ms));
}

double feeding_ms(const RankProfile& rank) {
  return rank.account[Part::input] + rank.account[Part::copy] + launch_saved_ms(rank);
}

double padding_share(const LoaderProfile& loader) {
  return loader.copied_bytes > 0 ? loader.padding_bytes / loader.copied_bytes : 0;
}

// With no core to spare, a CPU rank's loader takes its time from compute.
double loader_contention_ms(const Analysis& analysis, const RankProfile& rank) {
  const bool competes = analysis.run.device == DeviceKind::cpu && !has_spare_core(rank.machine);
  return competes ? rank.loader.fill_cpu_ms : 0;
}

// A prefetching loader costs nothing until it is slower than the rest of the step.
double prefetching_saves_ms(const Analysis& analysis, const RankProfile& rank, double loader_ms) {
  const double own_ms = rank.account.step_ms - rank.account[Part::peer_wait];
  return own_ms - std::max(own_ms - feeding_ms(rank) + loader_contention_ms(analysis, rank), loader_ms);
}

}  // namespace

void check_input(Analysis& analysis) {
  double contended_ms = 0;
  for (std::size_t index = 0; index < analysis.run.ranks.size(); ++index) {
    const RankProfile& rank = analysis.run.ranks[index];
    if (!rank.loader.prefetched) continue;
    const double ms = std::clamp(loader_contention_ms(analysis, rank) - rank.account[Part::input], 0.0,
                                 std::max(0.0, rank.host.off_core_ms - analysis.lost_to_sharing[index]));
    analysis.lost_to_sharing[index] += ms;
    contended_ms = std::max(contended_ms, ms);
  }
  const Suspect suspect = suspect_for(analysis, Part::input);
  const LoaderProfile& loader = suspect.rank.loader;
  const double waited_ms = analysis.take(Part::input, analysis.step_ms);
  const bool on_device = loader.fill_ms < waited_ms / 2 && contended_ms < waited_ms;
  Finding finding{.cause = cause::kInputBound,
                  .title = on_device ? "Making the batch is much of the step"
                                     : fmt::format("{} loader holds up the step", suspect.whose),
                  .rank = suspect.culprit,
                  .ms_per_step = waited_ms + analysis.take_compute(contended_ms)};
  finding.evidence =
      on_device ? fmt::format("The device spends {} a step making its own batch.", format_ms(waited_ms))
                : fmt::format("{} loader takes {} to make a batch. {}, the device waits {} a step for it.",
                              suspect.whose, format_ms(loader.fill_ms),
                              loader.prefetched ? "Although it works ahead" : "As it starts only when the step asks",
                              format_ms(suspect.rank.account[Part::input]));
  if (contended_ms > finding.ms_per_step / 10)
    finding.evidence +=
        fmt::format(" It also shares the rank's core, which slows compute by {}.", format_ms(contended_ms));
  if (padding_share(loader) > 0.1)
    finding.evidence += fmt::format(" {} of each batch is padding.", format_share(padding_share(loader), 1));
  finding.evidence += waiting_rank(analysis, suspect);

  std::function<double(const RankProfile&)> saved = [&](const RankProfile& rank) {
    return rank.account[Part::input] + contended_ms + launch_saved_ms(rank);
  };
  if (loader.drawn_on_host && !on_device) {
    finding.advice = "Generate the data on the device, where it is used, and make each batch a step ahead.";
    finding.changes = {{setting::kDeviceData}, {setting::kPrefetch}};
    const double still_drawn = analysis.run.device == DeviceKind::cpu ? 1 - padding_share(loader) : 0;
    saved = [=](const RankProfile& rank) {
      return feeding_ms(rank) + contended_ms - still_drawn * rank.loader.fill_cpu_ms;
    };
  } else if (!loader.prefetched && !on_device) {
    finding.advice = "Make the next batch while this step runs.";
    finding.changes = {{setting::kPrefetch}};
    saved = [&](const RankProfile& rank) {
      return prefetching_saves_ms(analysis, rank, rank.loader.fill_ms + rank.loader.copy_call_ms);
    };
  } else if (contended_ms > waited_ms && is_bound(suspect.rank.machine)) {
    finding.advice = "mpirun gave the rank too few cores to run its loader beside its steps. Let it use the others.";
    finding.launcher_changes = {{setting::kBindTo, "none"}};
    finding.changes = {{setting::kThreads, std::to_string(suspect.rank.machine.threads)}};
  } else {
    finding.advice = on_device ? "The model is so small that making its data takes about as long as training on it. "
                                 "The prediction is for data that takes no time."
                               : "Look at what the loader waits for: a slow disk, a network mount, a busy core. The "
                                 "prediction is for a loader that keeps up.";
  }
  finding.predicted_step_ms = analysis.step_without(saved, std::max(finding.ms_per_step, saved(suspect.rank)));
  analysis.report(std::move(finding));
}

void check_copies(Analysis& analysis) {
  const Suspect suspect = suspect_for(analysis, Part::copy);
  const LoaderProfile& loader = suspect.rank.loader;
  const double copy_ms = std::max(suspect.rank.account[Part::copy], loader.copy_call_ms);
  if (copy_ms <= 0) return;
  const bool staged = analysis.run.device == DeviceKind::cuda && loader.copy_call_ms > copy_ms / 2;
  Finding finding{
      .cause = cause::kCopyBound,
      .title = fmt::format("{} device waits for its batch to be copied", suspect.whose),
      .rank = suspect.culprit,
      .ms_per_step = analysis.take(Part::copy, analysis.step_ms),
      .evidence = fmt::format(
          "{} a step are copied in {}, at {}/s.{}", format_bytes(loader.copied_bytes), format_ms(copy_ms),
          format_bytes(1e3 * loader.copied_bytes / copy_ms),
          staged ? " The host has to wait for the copy, which shows that the batch is in ordinary (pageable) memory."
                 : "")};
  const auto advise = [&](const std::string& advice, const std::vector<SettingChange>& changes) {
    finding.advice += (finding.advice.empty() ? "" : " ") + advice;
    finding.changes.insert(finding.changes.end(), changes.begin(), changes.end());
  };
  const double padding = padding_share(loader);
  if (padding > 0.1)
    advise(fmt::format("Send the sequences without their padding, which is {} of the bytes.", format_share(padding, 1)),
           {{setting::kPadTo, "0"}});
  if (staged)
    advise("Copy from pinned memory, which the GPU can read without the host's help.", {{setting::kPinnedCopies}});
  if (!loader.prefetched) advise("Copy the next batch while this step runs.", {{setting::kPrefetch}});
  if (finding.changes.empty())
    advise(
        "The connection from the host to the device is the limit; lockstep doctor says whether its rate is normal. The "
        "prediction is for a copy that takes no time.",
        {});
  finding.evidence += waiting_rank(analysis, suspect);

  const auto saved = [&](const RankProfile& rank) {
    if (finding.changes.empty()) return rank.account[Part::copy];
    const double fill_ms = rank.loader.fill_ms * (rank.loader.drawn_on_host ? 1 - padding : 1);
    const double unpaid_ms = loader_contention_ms(analysis, rank) * (rank.loader.drawn_on_host ? padding : 0);
    const double call_ms = analysis.run.device == DeviceKind::cpu ? rank.loader.copy_call_ms : 0;
    return prefetching_saves_ms(analysis, rank, fill_ms + call_ms * (1 - padding)) + unpaid_ms +
           (loader_contention_ms(analysis, rank) > 0 ? call_ms * padding : 0);
  };
  finding.predicted_step_ms = analysis.step_without(saved, saved(suspect.rank));
  analysis.report(std::move(finding));
}

void check_allocator(Analysis& analysis) {
  const Suspect suspect = suspect_for(analysis, Part::allocator);
  const HostProfile& host = suspect.rank.host;
  Finding finding{
      .cause = cause::kAllocatorBound,
      .title = fmt::format("{} step waits for the driver's allocator", suspect.whose),
      .rank = suspect.culprit,
      .ms_per_step = analysis.take(Part::allocator, analysis.step_ms),
      .evidence = fmt::format("A step asks for memory {:.3g} times, and {:.3g} of those requests go to the driver (on "
                              "a CPU, the operating system). Getting that memory and giving it back takes {}.{}",
                              host.allocations, host.driver_calls, format_ms(suspect.rank.account[Part::allocator]),
                              waiting_rank(analysis, suspect))};
  if (host.driver_calls > host.allocations / 2) {
    finding.advice = "Keep freed memory in a cache and use it again.";
    finding.changes = {{setting::kCachedAllocation}};
  } else {
    finding.advice = fmt::format(
        "The cache is still growing, which ends once it has seen the largest batch. If memory is nearly full, raise "
        "{}, which does a step in smaller pieces.",
        setting::kAccumulate);
  }
  const auto saved = [](const RankProfile& rank) { return rank.account[Part::allocator] + launch_saved_ms(rank); };
  finding.predicted_step_ms = analysis.step_without(saved, saved(suspect.rank));
  analysis.report(std::move(finding));
}

void check_launches(Analysis& analysis) {
  const Suspect suspect = suspect_for(analysis, Part::launch);
  const RankProfile& rank = suspect.rank;
  if (!rank.replay.why_no_kernels.empty()) {
    analysis.note(fmt::format(
        "In {} of the time the GPU had caught up with the host, and may have waited for launches. Forward and backward "
        "include that wait, as it cannot be measured here: {}.",
        format_share(rank.host.paced_ms, analysis.step_ms), rank.replay.why_no_kernels));
  }
  double launches = 0;
  for (const KernelProfile& kernel : rank.replay.kernels) launches += kernel.launches;
  Finding finding{
      .cause = cause::kLaunchBound,
      .title = fmt::format("{} GPU waits for the host to launch its work", suspect.whose),
      .rank = suspect.culprit,
      .ms_per_step = analysis.take(Part::launch, analysis.step_ms),
      .evidence = fmt::format(
          "The host, at a measured {:.2f} GHz, takes {} to queue a step{}, which keeps the GPU busy for only {}.{}",
          rank.machine.host_ghz, format_ms(rank.host.queue_ms),
          launches > 0 ? fmt::format(" of {:.3g} kernels", launches) : "", format_ms(rank.account.compute_ms()),
          waiting_rank(analysis, suspect))};
  std::function<double(const RankProfile&)> saved = [](const RankProfile& each) { return each.account[Part::launch]; };
  const bool stalled = rank.host.queue_ms < rank.account.compute_ms();
  if (stalled) {
    finding.advice =
        "The host could keep ahead, but something holds it up or makes it wait for the GPU at each step. Fix that "
        "first.";
  } else if (!analysis.run.faster_kernel.empty()) {
    finding.advice = "Use the fused kernel, which does the work of many small kernels in one launch.";
    finding.changes = analysis.run.faster_kernel;
    if (rank.replay.faster_kernel_ms > 0) {
      saved = [](const RankProfile& each) {
        return each.account.step_ms - each.account[Part::peer_wait] - each.account[Part::exchange] -
               each.replay.faster_kernel_ms;
      };
    }
  } else {
    finding.advice =
        "A faster GPU would not help. A larger batch or model costs almost nothing until the GPU is busy, and a faster "
        "CPU shortens the step. The prediction is for a host that keeps up.";
  }
  finding.predicted_step_ms = analysis.step_without(saved, saved(rank));
  analysis.report(std::move(finding));
}

}  // namespace lockstep
