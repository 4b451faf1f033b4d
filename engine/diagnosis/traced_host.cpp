// A PyTorch job's device waits for its own host: for a batch, a copy, memory, or launches.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnosis/traced.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

struct TracedSuspect {
  const RankProfile& rank;
  const TracedRank& traced;
  std::optional<int> culprit;
  std::string whose;  // "Rank 1's", or "The"
};

// A rank is named only if it can be compared with all the others.
TracedSuspect traced_suspect_for(const Analysis& analysis, Part part) {
  const RunProfile& run = analysis.run;
  const std::optional<int> culprit = run.trace->has_all_ranks() ? analysis.culprit(part) : std::nullopt;
  const int worst = analysis.slowest_rank([&](const RankProfile& rank) { return rank.account[part]; });
  return {run.ranks[worst], run.trace->ranks[worst], culprit, culprit ? fmt::format("Rank {}'s", *culprit) : "The"};
}

std::string victim_of(const Analysis& analysis, const TracedSuspect& suspect) {
  const int waiter = analysis.slowest_rank([](const RankProfile& rank) { return rank.account[Part::peer_wait]; });
  const double ms = analysis.run.ranks[waiter].account[Part::peer_wait];
  if (!suspect.culprit || ms <= 0) return "";
  return fmt::format(" Rank {} then waits {} for that rank inside the collectives; the link does not cause that wait.",
                     waiter, format_ms(ms));
}

std::string input_advice(const Analysis& analysis, const TracedRank& traced, double predicted_ms) {
  const bool on_gpu = analysis.run.device == DeviceKind::cuda;
  // Each worker makes whole batches, so that many of them keep up.
  const auto workers_for = [&](double batch_ms) { return std::ceil(1.2 * batch_ms / std::max(predicted_ms, 1e-3)); };
  const std::string pinned = on_gpu ? " and pin_memory=True, and copy with non_blocking=True" : "";
  const std::string where = place_in_script(traced, "loader", traced.input);
  const char* assumption = "The prediction is for a loader that keeps up, which needs a free core for each worker.";
  if (traced.input_source == InputSource::loader) {
    return fmt::format("Give the DataLoader{} num_workers={:.0f}{}. {}", where.empty() ? "" : " that is read" + where,
                       std::max(2.0, workers_for(traced.input_ms)), pinned, assumption);
  }
  if (traced.input_source == InputSource::loader_workers) {
    const double workers = traced.recorder.loader_workers;
    return fmt::format(
        "Raise the DataLoader's num_workers {}, and set persistent_workers=True. If that does not help, look at what a "
        "sample waits for: a slow disk, a network mount, its decoding. {}",
        workers > 0 ? fmt::format("from {} to {:.0f}", workers, workers_for(workers * analysis.step_ms))
                    : fmt::format("about {:.0f}-fold", workers_for(analysis.step_ms)),
        assumption);
  }
  return fmt::format(
      "{}, or move that code into a DataLoader with num_workers={:.0f}{}. The prediction is for a batch that takes no "
      "time.",
      on_gpu ? "Make the batch on the GPU, with device=\"cuda\"" : "Make the batches once, before the loop",
      std::max(2.0, workers_for(traced.input_ms)), pinned);
}

std::string input_evidence(const TracedRank& traced) {
  const std::string ms = format_ms(traced.input_ms);
  if (traced.input_source == InputSource::loader)
    return fmt::format("The DataLoader has no workers, so the training loop itself takes {} a step to load", ms);
  if (traced.input_source == InputSource::loader_workers)
    return fmt::format("The training loop waits {} a step for the DataLoader's workers", ms);
  return fmt::format("The host takes {} a step to make the batch, mostly in {}{}", ms,
                     traced.input.name.empty() ? "code outside PyTorch" : traced.input.name,
                     place_in_script(traced, "make", traced.input));
}

// What the script wrote, and what to write instead.
std::pair<std::string, std::string> wait_and_advice(const TracedRank& traced) {
  const std::string& name = traced.wait.name;
  if (traced.copy_wait_ms > traced.wait_ms / 2) {
    return {"the copy of the batch" + place_in_script(traced, "copy", traced.wait),
            "Copy from pinned memory with non_blocking=True, or keep that tensor on the GPU."};
  }
  if (name.starts_with("gloo:"))
    return {name, "Gloo stops the host until a collective ends. On GPUs use init_process_group(\"nccl\")."};
  if (name.ends_with("Synchronize")) {
    return {name + place_in_script(traced, "synchronize", traced.wait),
            "Take torch.cuda.synchronize(), or the wait for a stream or an event, out of the loop. To time a step, use "
            "CUDA events and read them later."};
  }
  const bool is_item = name == "aten::item" || name == "aten::is_nonzero" || name == "aten::_local_scalar_dense";
  return {(is_item ? fmt::format(".item() ({})", name) : name) + place_in_script(traced, "read", traced.wait),
          is_item || name == "aten::to"
              ? "Keep such values on the GPU, as in total += loss.detach(), and call .item() or .cpu() only every "
                "hundred steps. Printing a tensor, or testing it with `if`, waits too."
              : "That operator brings a result to the host, such as its output's size. Use one whose shape is fixed, "
                "such as torch.where in place of a mask."};
}

}  // namespace

void check_traced_input(Analysis& analysis) {
  const TracedSuspect suspect = traced_suspect_for(analysis, Part::input);
  const TracedRank& traced = suspect.traced;
  const bool on_gpu = analysis.run.device == DeviceKind::cuda;
  const double predicted_ms = step_after(analysis, [](const Account& account, const TracedRank& each) {
    return Cure{account[Part::input] + account[Part::copy], each.input_ms + each.copy_ms, each.copy_wait_ms};
  });
  analysis.report(
      {.cause = cause::kInputBound,
       .title = fmt::format("{} {} holds up the step", suspect.whose,
                            traced.input_source == InputSource::script ? "code that makes the batch" : "loader"),
       .rank = suspect.culprit,
       .ms_per_step = analysis.take(Part::input, analysis.step_ms),
       .evidence =
           input_evidence(traced) +
           (on_gpu ? fmt::format(", and the GPU is idle for {} of that.", format_ms(suspect.rank.account[Part::input]))
                   : ".") +
           victim_of(analysis, suspect),
       .advice = input_advice(analysis, traced, predicted_ms),
       .predicted_step_ms = predicted_ms});
}

void check_traced_copies(Analysis& analysis) {
  const TracedSuspect suspect = traced_suspect_for(analysis, Part::copy);
  const TracedRank& traced = suspect.traced;
  const double bytes = suspect.rank.loader.copied_bytes;
  const std::string where = place_in_script(traced, "copy");
  analysis.report(
      {.cause = cause::kCopyBound,
       .title = fmt::format("{} GPU waits for copies to and from the host", suspect.whose),
       .rank = suspect.culprit,
       .ms_per_step = analysis.take(Part::copy, analysis.step_ms),
       .evidence = fmt::format(
           "Copies take {} a step in which nothing is computed.{}{}", format_ms(suspect.rank.account[Part::copy]),
           bytes > 0 ? fmt::format(" The batch is {}, and comes from {} memory{}.", format_bytes(bytes),
                                   traced.copies_are_pageable ? "pageable" : "pinned", where)
                     : "",
           victim_of(analysis, suspect)),
       .advice = fmt::format("{}opy the next batch on a stream of its own while this step runs. Send fewer bytes too: "
                             "convert to float on the GPU. The prediction is for copies that are hidden.",
                             traced.copies_are_pageable ? "Set pin_memory=True and non_blocking=True, and c" : "C"),
       .predicted_step_ms = step_after(analysis, [](const Account& account, const TracedRank& each) {
         return Cure{account[Part::copy], each.copy_ms, each.copy_wait_ms};
       })});
}

void check_traced_allocator(Analysis& analysis) {
  const TracedSuspect suspect = traced_suspect_for(analysis, Part::allocator);
  const std::string where = place_in_script(suspect.traced, "empty_cache");
  // cudaFree waits for the GPU, so the launches that follow it find the GPU idle too.
  const HostPace pace(analysis.run, critical_rank(analysis));
  const double in_calls_ms = analysis.take(Part::allocator, analysis.step_ms);
  const double after_calls_ms =
      analysis.take(Part::launch, std::min(in_calls_ms, analysis.unexplained[Part::launch] - pace.overhead_ms -
                                                            pace.launch_bound_ms - pace.sync_ms));
  analysis.report(
      {.cause = cause::kAllocatorBound,
       .title = fmt::format("{} step waits for the driver's allocator", suspect.whose),
       .rank = suspect.culprit,
       .ms_per_step = in_calls_ms + after_calls_ms,
       .evidence = fmt::format("Each step makes {:.3g} calls such as cudaMalloc and cudaFree. The GPU is idle for {} "
                               "during them, and for {} more while the host refills its queue.{}",
                               suspect.rank.host.driver_calls, format_ms(suspect.rank.account[Part::allocator]),
                               format_ms(after_calls_ms), victim_of(analysis, suspect)),
       .advice =
           where.empty()
               ? "Take torch.cuda.empty_cache() out of the loop. If it has none, the cache is still growing or "
                 "memory is nearly full: record later steps, or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
               : fmt::format("Take out torch.cuda.empty_cache(){}, so that freed memory is used again.", where),
       .predicted_step_ms = step_after(analysis, [](const Account& account, const TracedRank& each) {
         return Cure{account[Part::allocator], each.allocator_ms};
       })});
}

// Its one process launches for all GPUs, and moves the weights and the outputs between them at each step.
void check_data_parallel(Analysis& analysis) {
  const TracedRank& traced = analysis.run.trace->ranks.front();
  if (!analysis.run.trace->uses_data_parallel || traced.gpus < 2) return;
  const Account& account = analysis.run.ranks.front().account;
  const HostPace pace(analysis.run, 0);
  const double idle_ms = analysis.take(Part::launch, account[Part::launch] - pace.overhead_ms);
  const double between_ms =
      analysis.take(Part::exchange, analysis.step_ms) + analysis.take(Part::other, analysis.step_ms);
  const double rest_ms = unprofiled_step_ms(analysis) - idle_ms - between_ms;
  analysis.report(
      {.cause = idle_ms > between_ms ? cause::kLaunchBound : cause::kPoorOverlap,
       .title = fmt::format("DataParallel drives {} from one process", counted(traced.gpus, "GPU")),
       .ms_per_step = idle_ms + between_ms,
       .evidence = fmt::format(
           "The busiest GPU waits {} a step for that process, and {} for the other GPUs and the copies between them.",
           format_ms(idle_ms), format_ms(between_ms)),
       .advice = fmt::format("Use DistributedDataParallel and a DistributedSampler, with torchrun starting {} ranks. "
                             "The prediction is for an allreduce that backward hides.",
                             traced.gpus),
       .predicted_step_ms = std::max(rest_ms, pace.dispatch_ms / traced.gpus)});
}

void check_traced_waits(Analysis& analysis) {
  const int rank = critical_rank(analysis);
  const TracedRank& traced = analysis.run.trace->ranks[rank];
  const double cost_ms = analysis.take(Part::launch, HostPace(analysis.run, rank).sync_ms);
  const auto [call, advice] = wait_and_advice(traced);
  const bool alone = analysis.run.ranks.size() > 1 && analysis.run.trace->has_all_ranks() &&
                     std::ranges::count_if(analysis.run.trace->ranks, [&](const TracedRank& each) {
                       return each.wait_ms > traced.wait_ms / 10;
                     }) == 1;
  analysis.report(
      {.cause = cause::kSyncBound,
       .title = fmt::format("{} host waits for the GPU in the loop", alone ? fmt::format("Rank {}'s", rank) : "The"),
       .rank = alone ? std::optional(rank) : std::nullopt,
       .ms_per_step = cost_ms,
       .evidence = fmt::format("The host stops to wait for the GPU {:.3g} times a step, for {} in all, and longest in "
                               "{}. Each time the GPU's queue runs empty, which leaves it idle for {} a step.",
                               std::max(traced.waits, 1.0), format_ms(traced.wait_ms), call, format_ms(cost_ms)),
       .advice = advice,
       .predicted_step_ms = step_after(analysis, [](const Account& /*account*/, const TracedRank& each) {
         return Cure{.wait_ms = each.wait_ms};
       })});
}

void check_traced_launches(Analysis& analysis) {
  constexpr double kPauseInAGraphMs = 0.0003;
  const RunProfile& run = analysis.run;
  if (run.device == DeviceKind::cpu || (run.trace->uses_data_parallel && run.trace->ranks.front().gpus > 1)) return;
  const int rank = critical_rank(analysis);
  const TracedRank& traced = run.trace->ranks[rank];
  const Account& account = run.ranks[rank].account;
  const HostPace pace(run, rank);
  const double left_ms = analysis.unexplained[Part::launch] - pace.overhead_ms;
  Finding finding{.cause = cause::kLaunchBound,
                  .title = "The GPU waits for the host to launch its work",
                  .ms_per_step = analysis.take(Part::launch, std::min(pace.launch_bound_ms, left_ms)),
                  .evidence = fmt::format("Without the profiler, the host takes about {} for a step's {:.0f} launches, "
                                          "which keep the GPU busy for only {}.",
                                          format_ms(pace.dispatch_ms), traced.launches, format_ms(traced.kernel_ms))};
  if (traced.python_ms > finding.ms_per_step / 2) {
    // Where GPU work is missing from the trace, so may be the host's waits for it.
    if (analysis.significant(account[Part::other])) return;
    finding.evidence +=
        fmt::format(" Of that time, {} is in long stretches outside any operator.", format_ms(traced.python_ms));
    finding.advice =
        "Look for slow Python in the loop, such as logging, metrics or a loader of the script's own; a trace "
        "with with_stack=True shows it. The prediction is for a loop without those stretches.";
    finding.predicted_step_ms = unprofiled_step_ms(analysis) - std::min(traced.python_ms, finding.ms_per_step);
    return analysis.report(std::move(finding));
  }
  const double graph_ms = traced.kernel_ms + kPauseInAGraphMs * traced.kernels;
  const double rest_ms = account.step_ms - account.compute_ms() - account[Part::launch] - account[Part::peer_wait];
  finding.predicted_step_ms = std::min(graph_ms + rest_ms, unprofiled_step_ms(analysis));
  finding.advice = fmt::format(
      "Record the step{} as a CUDA graph, which launches all its kernels in one call: use torch.cuda.graph or "
      "torch.compile(mode=\"reduce-overhead\"). The prediction is for that. Or use a larger batch: up to about {:.1f} "
      "times the samples would take no longer. A faster GPU would not help.",
      run.trace->has_graphs ? ", all of it," : "", pace.dispatch_ms / std::max(account.compute_ms(), 1e-6));
  if (const std::string where = place_in_script(traced, "model"); !where.empty())
    finding.evidence += fmt::format(" The model is called{}.", where);
  analysis.report(std::move(finding));
}

}  // namespace lockstep
