// What a PyTorch job's collectives cost: the transfer that could have been hidden, and the rest.
#include <fmt/format.h>

#include <algorithm>

#include "engine/diagnosis/traced.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

// A shorter exchange helps only until the host sets the pace.
double step_with_less_exchange(const Analysis& analysis, double saved_ms) {
  return step_after(analysis, [=](const Account& account, const TracedRank& /*traced*/) {
    return Cure{.device_ms = std::min(saved_ms, account[Part::exchange])};
  });
}

std::string transfer_evidence(const Analysis& analysis, double exposed_ms) {
  const RunProfile& run = analysis.run;
  const std::optional<Link> link = analysis.link();
  if (!link || run.trace->other_transfer_ms > run.transfer_ms())
    return fmt::format(
        "Even on the rank that joins them last, the collectives take {} a step in which nothing is computed.",
        format_ms(exposed_ms));
  return fmt::format(
      "Summing {} of gradients in {} takes {}, even on the rank that arrives last and so waits for no other. That is a "
      "link of {:.3g} GB/s. For {} of that time nothing is computed.",
      format_bytes(run.gradient_bytes()), counted(run.bucket_count(), "allreduce"), format_ms(run.transfer_ms()),
      link->gb_per_s, format_ms(exposed_ms));
}

void report_summed_micro_batches(Analysis& analysis, double exposed_ms) {
  const double passes = analysis.run.trace->summed_passes;
  analysis.report({.cause = cause::kSlowLink,
                   .title = "The gradients cross the link after every micro-batch",
                   .ms_per_step = exposed_ms,
                   .evidence = fmt::format("They are summed {:.3g} times for each update. {}", passes,
                                           transfer_evidence(analysis, exposed_ms)),
                   .advice = "Run forward and backward of all but the last micro-batch inside `with model.no_sync():`.",
                   .predicted_step_ms = step_with_less_exchange(analysis, exposed_ms * (1 - 1 / passes))});
}

void report_traced_slow_link(Analysis& analysis, double cost_ms, double exposed_ms) {
  constexpr double kFewBytes = 64 * 1024;
  const RunProfile& run = analysis.run;
  const TraceProfile& trace = *run.trace;
  const bool sums_most = run.transfer_ms() > trace.other_transfer_ms;
  Finding finding{
      .cause = cause::kSlowLink,
      .title = sums_most ? "The link is too slow for the gradients" : "The link is too slow for the collectives",
      .ms_per_step = cost_ms,
      .evidence = transfer_evidence(analysis, exposed_ms)};
  if (sums_most && run.gradient_bytes() <= kFewBytes) {
    finding.cause = cause::kSmallBatch;
    finding.title = "The step is too short to be worth sharing among ranks";
    finding.advice =
        "So few bytes take as long on any link. Use a larger batch, or one rank: the prediction is for one rank's "
        "share without an exchange.";
    finding.predicted_step_ms = step_with_less_exchange(analysis, exposed_ms);
    return analysis.report(std::move(finding));
  }
  if (sums_most && run.gradient_type == DType::f32 && trace.uses_ddp) {
    finding.advice =
        "Halve the bytes, with model.register_comm_hook(None, default_hooks.fp16_compress_hook) or "
        "bf16_compress_hook; the prediction is for that. powerSGD_hook sends far fewer, and changes the result. ";
  } else {
    finding.advice = "The prediction is for half the bytes, or a link twice as fast. ";
  }
  finding.advice += "A larger batch, or accumulation under no_sync(), sends the same bytes for more work. ";
  finding.advice += run.device == DeviceKind::cuda && trace.backend == "gloo"
                        ? "Gloo goes through the host; NCCL is faster between GPUs."
                        : "lockstep doctor says whether the link is as fast as it should be.";
  const double transfer_ms = std::max(run.transfer_ms() + trace.other_transfer_ms, exposed_ms);
  finding.predicted_step_ms = step_with_less_exchange(analysis, std::min(exposed_ms, transfer_ms / 2));
  analysis.report(std::move(finding));
}

// Returns how much of the exposed transfer other buckets would hide.
double report_traced_overlap(Analysis& analysis, double exposed_ms) {
  const std::optional<ExchangeModel> model = analysis.exchange_model();
  if (!model || model->elements() == 0) return 0;
  ExchangeModel best = *model;
  best.overlap = true;
  best.fixed_buckets.clear();
  best.bucket_mib = best.best_bucket_mib();
  const double hideable_ms =
      std::min({exposed_ms - best.exposed_ms(), model->exposed_ms() - best.exposed_ms(), model->layers.back().lead_ms});
  if (hideable_ms <= 0 || (!analysis.significant(hideable_ms) && hideable_ms < exposed_ms / 2)) return 0;
  const std::string cap = fmt::format("bucket_cap_mb={:g}", best.bucket_mib.value_or(1));
  analysis.report(
      {.cause = cause::kPoorOverlap,
       .title = "The exchange could run during backward, but comes after it",
       .ms_per_step = hideable_ms,
       .evidence = fmt::format(
           "The step waits {} for the gradients' transfer, and would wait only {} with the best buckets. The first "
           "gradients are ready {} before backward ends, but {}.",
           format_ms(exposed_ms), format_ms(exposed_ms - hideable_ms), format_ms(model->layers.back().lead_ms),
           model->overlap ? "leave in " + counted(analysis.run.bucket_count(), "bucket") : "none is sent until then"),
       .advice =
           analysis.run.trace->uses_ddp
               ? fmt::format("Give DistributedDataParallel {}.", cap)
               : fmt::format(
                     "Wrap the model in DistributedDataParallel with {}, in place of the script's own all_reduce.",
                     cap),
       .predicted_step_ms = step_with_less_exchange(analysis, hideable_ms)});
  return hideable_ms;
}

}  // namespace

void check_traced_exchange(Analysis& analysis) {
  constexpr double kSeveralPasses = 1.5;
  const TraceProfile& trace = *analysis.run.trace;
  if (!trace.has_collectives || !trace.waits_are_known()) return;
  const int rank = critical_rank(analysis);
  const Account& account = analysis.run.ranks[rank].account;
  const double unawaited_ms = trace.ranks[rank].unawaited_exchange_ms;
  const double awaited_share =
      unawaited_ms > 0 ? 1 - unawaited_ms / std::max(account[Part::exchange] + account[Part::peer_wait], unawaited_ms)
                       : 1;
  const double exposed_ms = analysis.take(Part::exchange, awaited_share * analysis.unexplained[Part::exchange]);
  if (exposed_ms <= 0) return;
  if (trace.uses_ddp && trace.summed_passes > kSeveralPasses) return report_summed_micro_batches(analysis, exposed_ms);
  report_traced_slow_link(analysis, exposed_ms - report_traced_overlap(analysis, exposed_ms), exposed_ms);
}

}  // namespace lockstep
