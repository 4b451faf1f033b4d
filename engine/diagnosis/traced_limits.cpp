// What a job's traces cannot tell, and how to record it.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/diagnosis/traced.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

void note_missing_ranks(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  const TraceProfile& trace = *run.trace;
  const double exposed_ms = analysis.unexplained[Part::exchange];
  const std::string unknown = exposed_ms > 0 ? fmt::format(
                                                   " So the {} of exchange may be transfer or a wait for a later rank, "
                                                   "and neither the link nor a rank is blamed.",
                                                   format_ms(exposed_ms))
                                             : " So no rank is blamed.";
  if (!trace.has_all_ranks()) {
    analysis.note(
        fmt::format("Only {} of {} ranks {} a trace here.{} Record every rank, each to its own file in one folder, as "
                    "lockstep record does.",
                    trace.ranks.size(), trace.world_size, trace.ranks.size() == 1 ? "has" : "have", unknown));
  } else if (!trace.waits_are_known()) {
    analysis.note(
        fmt::format("Only {} of the time in collectives could be matched across the ranks: they are sends and "
                    "receives, or the traces lack events.{}",
                    format_share(trace.matched_share, 1), unknown));
  } else if (!trace.has_collectives && trace.world_size > 1) {
    analysis.note("The steps have no collective, so the ranks exchange no gradients, and none waits for another.");
  }
}

void note_missing_steps(Analysis& analysis) {
  const TraceProfile& trace = *analysis.run.trace;
  const char* remedy = "Give the profiler a schedule and call its step() after each, or use lockstep record.";
  if (trace.step_bounds == StepBounds::optimizer) {
    analysis.note(
        fmt::format("The trace has no step markers, so a step is taken to end with each optimizer step, and may be one "
                    "of the warm-up. {}",
                    remedy));
  } else if (trace.step_bounds == StepBounds::whole_trace) {
    analysis.note(fmt::format("The trace has no step markers, so all of it counts as one step. {}", remedy));
  } else if (analysis.run.timed_steps == 1) {
    analysis.note(
        "The trace has a single step, which cannot show what is usual. Record several, with schedule(warmup=2, "
        "active=5) or lockstep record.");
  }
}

void note_missing_events(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  const TraceProfile& trace = *run.trace;
  const TracedRank& first = trace.ranks.front();
  if (!trace.has_host_events)
    analysis.note(
        "The trace has no operators, so all compute counts as forward, and a loader cannot be told from launches. "
        "Record with ProfilerActivity.CPU too.");
  if (run.device == DeviceKind::cpu && !first.recorder.unprofiled_step_ms)
    analysis.note(
        "The trace has no GPU events, so the CPU is taken for the device. If the job has a GPU, record with "
        "ProfilerActivity.CUDA.");
  if (trace.has_collectives && !trace.has_message_sizes) {
    analysis.note(
        "The trace has no message sizes, so the link's rate and the best buckets are unknown. Record with "
        "record_shapes=True.");
  } else if (trace.has_collectives && trace.has_host_events && !trace.has_shapes) {
    analysis.note(
        "The trace has no shapes, so the batches are not compared, and the gradients are taken to be of one size. "
        "Record with record_shapes=True.");
  }
  if (trace.world_size > 1 && first.recorder.batch_digest.empty())
    analysis.note(
        "A trace does not show whether ranks train on the same samples, as they do without a DistributedSampler. "
        "lockstep record checks that.");
  if (trace.has_graphs)
    analysis.note("A CUDA graph hides the phases: its kernels count for the one in which it was replayed.");
}

void note_other_users_of_the_gpu(Analysis& analysis) {
  const TraceProfile& trace = *analysis.run.trace;
  if (analysis.run.device == DeviceKind::cpu) return;
  if (const int gpus = trace.ranks.front().gpus; gpus > 1)
    analysis.note(fmt::format("The process uses {}. The account is of the busiest.", counted(gpus, "GPU")));
  if (const double ms = analysis.unexplained[Part::other]; analysis.significant(ms)) {
    analysis.note(
        fmt::format("For {} a step the GPU had work queued and ran none of it. Another process may have it, or the "
                    "trace lacks events.",
                    format_ms(ms)));
  }
  std::set<std::string> gpus;
  for (const TracedRank& rank : trace.ranks) gpus.insert(rank.recorder.gpu);
  if (!gpus.contains("") && gpus.size() < trace.ranks.size())
    analysis.note(fmt::format("{} ranks share {}, so each computes more slowly than on its own.", trace.ranks.size(),
                              counted(gpus.size(), "GPU")));
}

}  // namespace

void note_profilers_overhead(Analysis& analysis) {
  const int rank = critical_rank(analysis);
  const TracedRank& traced = analysis.run.trace->ranks[rank];
  const double overhead_ms = profiler_overhead_ms(analysis.run);
  const std::optional<double> unprofiled_ms = traced.recorder.unprofiled_step_ms;
  analysis.note(
      fmt::format("{} the profiler's own overhead is about {} of the step ({}). The table of the step includes it, and "
                  "the findings and predictions leave it out.{}",
                  unprofiled_ms ? fmt::format("Steps without the profiler took {}, and", format_ms(*unprofiled_ms))
                                : "Estimated from the number of events,",
                  format_ms(overhead_ms), format_share(overhead_ms, analysis.step_ms),
                  unprofiled_ms                    ? ""
                  : analysis.run.trace->has_stacks ? " with_stack=True adds much to it. lockstep record measures it."
                                                   : " lockstep record measures it."));
  const double other_ms = analysis.step_ms - overhead_ms - unprofiled_ms.value_or(analysis.step_ms);
  if (analysis.significant(std::abs(other_ms))) {
    analysis.note(fmt::format(
        "Beyond that overhead, the traced steps were {} {} than those before them, so the job's pace varies. The "
        "findings are of the traced steps. Record more with {}.",
        format_ms(std::abs(other_ms)), other_ms > 0 ? "slower" : "faster", setting::kSteps));
  }
}

void note_limits_of_traces(Analysis& analysis) {
  for (const auto note : {note_missing_ranks, note_missing_steps, note_missing_events, note_other_users_of_the_gpu})
    note(analysis);
  for (const std::string& sentence : analysis.run.trace->left_out) analysis.note(sentence);
}

}  // namespace lockstep
