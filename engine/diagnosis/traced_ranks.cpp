// The ranks of a PyTorch job do each other's work, or one of them is late.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "engine/diagnosis/traced.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

using RankMeasure = std::function<double(int)>;

// Falling.
std::vector<int> ranks_by(const Analysis& analysis, const RankMeasure& measure) {
  std::vector<int> ranks(analysis.run.ranks.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::stable_sort(ranks, std::greater{}, measure);
  return ranks;
}

struct Laggard {
  int rank = 0;
  int usual = 0;  // the median of the others
  double ms = 0;
  double usual_ms = 0;

  Laggard(const Analysis& analysis, const RankMeasure& measure) {
    const std::vector<int> ranks = ranks_by(analysis, measure);
    rank = ranks.front();
    usual = ranks[(ranks.size() + 1) / 2];
    ms = measure(rank);
    usual_ms = measure(usual);
  }

  double behind_ms() const { return ms - usual_ms; }
  // The cores of a virtual or shared machine drift apart by a third or so, for seconds at a time.
  bool may_be_a_cores_drift() const { return ms < 1.6 * usual_ms; }
};

// The late rank has the shortest collectives.
std::string collective_times(const Analysis& analysis, int late) {
  constexpr std::size_t kMostListed = 4;
  const std::vector<TracedRank>& traced = analysis.run.trace->ranks;
  const std::vector<int> ranks = ranks_by(analysis, [&](int rank) { return -traced[rank].collective_ms; });
  const double least_ms = traced[late].collective_ms;
  const double most_ms = traced[ranks.back()].collective_ms;
  std::vector<std::string> others;
  for (const int rank : ranks) {
    if (rank != late && traced[rank].collective_ms < least_ms + (most_ms - least_ms) / 4 && others.size() < kMostListed)
      others.push_back(fmt::format("rank {} ({})", rank, format_ms(traced[rank].collective_ms)));
  }
  if (ranks.back() == late) return "";
  return fmt::format(
      " Every collective waits for the last rank to arrive, so the late one spends least time in them: rank {} spends "
      "{} a step, and rank {} spends {}.{}",
      late, format_ms(least_ms), ranks.back(), format_ms(most_ms),
      others.empty() ? "" : fmt::format(" Nearly as late: {}.", fmt::join(others, ", ")));
}

void check_unequal_batches(Analysis& analysis) {
  constexpr double kClearlyMore = 1.05;
  const RunProfile& run = analysis.run;
  const double even = run.tokens / run.rank_count();
  if (even <= 0 || run.most_work.tokens < kClearlyMore * even) return;
  double waited_ms = 0;
  for (const RankProfile& rank : run.ranks) waited_ms += rank.account[Part::peer_wait] / run.rank_count();
  const double cost_ms = std::min(waited_ms, analysis.unexplained.passes_ms() * (1 - even / run.most_work.tokens));
  const int busiest = analysis.slowest_rank([](const RankProfile& rank) { return rank.work.tokens; });
  const double most = run.ranks[busiest].work.tokens;
  const bool always_one = most - even > (run.most_work.tokens - even) / 2 && run.ranks[busiest].last_share > 0.75;
  analysis.report(
      {.cause = cause::kLengthImbalance,
       .title = always_one ? fmt::format("Rank {} has more work than the others", busiest)
                           : "The ranks' batches are unequal",
       .rank = always_one ? std::optional(busiest) : std::nullopt,
       .ms_per_step = analysis.take_compute(cost_ms),
       .evidence =
           fmt::format("The largest input to the model in a step has {:.0f} values, and the mean rank's has {:.0f}.{}",
                       run.most_work.tokens, even, always_one ? collective_times(analysis, busiest) : ""),
       .advice = "Give the ranks batches of like size, with a sampler that groups the samples by length or fills each "
                 "batch to a number of tokens. The prediction is for even shares.",
       .predicted_step_ms = unprofiled_step_ms(analysis) - cost_ms});
}

void report_straggler(Analysis& analysis, int rank, const char* title, double cost_ms, const std::string& evidence,
                      const char* suspects) {
  const std::string& host = analysis.run.ranks[rank].machine.host;
  analysis.report({.cause = cause::kStraggler,
                   .title = fmt::format("Rank {} {}", rank, title),
                   .rank = rank,
                   .ms_per_step = cost_ms,
                   .evidence = evidence + collective_times(analysis, rank),
                   .advice = fmt::format("Look on {} for {}. The prediction is for a rank that keeps up.",
                                         host.empty() ? "its machine" : host, suspects),
                   .predicted_step_ms = unprofiled_step_ms(analysis) - cost_ms});
}

void check_slow_device(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  const bool on_gpu = run.device == DeviceKind::cuda;
  const Laggard late(analysis, [&](int rank) {
    return run.ranks[rank].account.compute_ms() + (on_gpu ? run.ranks[rank].account[Part::other] : 0);
  });
  const RankProfile& own = run.ranks[late.rank];
  const RankProfile& usual = run.ranks[late.usual];
  const double more_work = usual.work.tokens > 0 ? std::max(1.0, own.work.tokens / usual.work.tokens) : 1;
  const double ms = std::min(late.ms - more_work * late.usual_ms, run.trace->ranks[late.rank].caused_wait_ms);
  std::string evidence = fmt::format("Rank {} computes for {} a step, and rank {} for {}.", late.rank,
                                     format_ms(late.ms), late.usual, format_ms(late.usual_ms));
  if (!on_gpu && late.may_be_a_cores_drift()) {
    if (analysis.significant(ms))
      analysis.note(evidence +
                    " Cores can drift apart that far for seconds; another recording tells whether it lasts.");
    return;
  }
  if (own.machine.device != usual.machine.device)
    evidence += fmt::format(" It has a {}, not a {}.", own.machine.device, usual.machine.device);
  if (own.work.tokens == 0) evidence += " Without shapes, the trace cannot tell whether its batch is larger.";
  const double stalled_ms =
      on_gpu ? analysis.take(Part::other, std::min(ms, own.account[Part::other] - usual.account[Part::other])) : 0;
  report_straggler(analysis, late.rank,
                   own.work.tokens > 0 ? "is slower on equal work" : "computes for longer than the others",
                   stalled_ms + analysis.take_compute(ms - stalled_ms), evidence,
                   on_gpu ? "a slower or throttled GPU, or another process on it (nvidia-smi, lockstep doctor)"
                          : "another process on its cores (top)");
}

void check_slow_host(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  const std::vector<TracedRank>& traced = run.trace->ranks;
  const bool on_gpu = run.device == DeviceKind::cuda;
  Laggard late(analysis, [&](int rank) { return traced[rank].dispatch_ms; });
  const bool in_python = !on_gpu || late.may_be_a_cores_drift();
  if (in_python) late = Laggard(analysis, [&](int rank) { return traced[rank].python_ms; });
  if (late.may_be_a_cores_drift()) return;
  const double ms = std::min(late.behind_ms(), traced[late.rank].caused_wait_ms);
  report_straggler(
      analysis, late.rank, "is held up on its host", analysis.take(on_gpu ? Part::launch : Part::other, ms),
      fmt::format("Rank {} spends {} a step {}, and rank {} spends {}.", late.rank, format_ms(late.ms),
                  in_python ? "outside any operator" : "in Python and in launching", late.usual,
                  format_ms(late.usual_ms)),
      "work that only this rank does, such as logging or a checkpoint, or another process on its cores (top)");
}

// Over several steps, a late start of the first counts as the profiler's overhead. With one step it is all there is.
void check_late_start(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  const std::vector<TracedRank>& traced = run.trace->ranks;
  const int late = ranks_by(analysis, [&](int rank) { return traced[rank].late_start_ms; }).front();
  if (run.timed_steps > 1 || std::ranges::count(analysis.diagnosis.findings, late, &Finding::rank) > 0) return;
  const double waited_ms = wait_for_late_start_ms(run);
  const std::string evidence =
      fmt::format("Rank {} began the step {} after the earliest rank.", late, format_ms(traced[late].late_start_ms));
  analysis.report(
      {.cause = cause::kStraggler,
       .title = fmt::format("Rank {} is late", late),
       .rank = late,
       .ms_per_step = waited_ms,
       .evidence = evidence + collective_times(analysis, late),
       .advice = "What held it up came before the trace, and may be the start of the profiler itself. Record several "
                 "steps to see whether the same ranks are late again. The prediction is for ranks that begin together.",
       .predicted_step_ms = unprofiled_step_ms(analysis) - waited_ms});
}

}  // namespace

void check_traced_duplicates(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  const double repeated = run.repeated_share;
  if (repeated <= 0) return;
  double cost_ms = 0;
  for (const Part part : {Part::forward, Part::backward, Part::input, Part::copy})
    cost_ms += analysis.take(part, repeated * analysis.unexplained[part]);
  const std::string where = place_in_script(run.trace->ranks.front(), "loader");
  const std::string evidence =
      fmt::format("Checksums of the model's inputs show that {} of the ranks repeat another rank's batch.",
                  format_share(repeated, 1));
  if (!analysis.significant(2 * cost_ms))
    analysis.note("Ranks train on the same samples, though a smaller share would be no quicker. " + evidence);
  analysis.report(
      {.cause = cause::kDuplicatedWork,
       .title = "Ranks train on the same samples",
       .ms_per_step = cost_ms,
       .evidence = evidence,
       .advice = fmt::format(
           "{} The prediction is for batch_size divided by {:.3g}, which trains as now. If you keep batch_size, a step "
           "takes as long as now, and an epoch has that many times fewer steps.",
           where.empty()
               ? "Give each rank its own samples: seed random data by the rank, or use a DistributedSampler."
               : fmt::format(
                     "Give the DataLoader that is read{} sampler=DistributedSampler(dataset), and call its set_epoch.",
                     where),
           1 / (1 - repeated)),
       .predicted_step_ms = step_after(analysis, [&](const Account& account, const TracedRank& each) {
         return Cure{repeated * (account.passes_ms() + account[Part::input] + account[Part::copy]),
                     repeated * (each.input_ms + each.copy_ms)};
       })});
}

void check_traced_late_ranks(Analysis& analysis) {
  const TraceProfile& trace = *analysis.run.trace;
  if (trace.ranks.size() < 2 || !trace.has_collectives || !trace.waits_are_known()) return;
  for (const auto check : {check_unequal_batches, check_slow_device, check_slow_host, check_late_start})
    check(analysis);
  if (const double ms = analysis.unexplained[Part::peer_wait]; analysis.significant(ms))
    analysis.note(fmt::format("The ranks take turns at being late, so even the last waits {} a step.", format_ms(ms)));
}

}  // namespace lockstep
