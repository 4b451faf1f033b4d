// A rank's compute takes longer than its share of the batch should.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnosis/analysis.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

double mean_over_ranks(const RunProfile& run, const std::function<double(const RankProfile&)>& of) {
  double sum = 0;
  for (const RankProfile& rank : run.ranks) sum += of(rank);
  return sum / static_cast<double>(run.ranks.size());
}

std::string amount(double count) { return fmt::format("{:.{}f}", count, count < 10 ? 1 : 0); }

// How many times the work of `other` this is. On a GPU a recurrence can be bound by its longest sequence alone.
double work_ratio(const WorkProfile& work, const WorkProfile& other, DeviceKind device) {
  if (other.tokens <= 0) return 1e9;
  return std::max(work.tokens / other.tokens, device == DeviceKind::cuda ? work.longest / other.longest : 0);
}

std::string work_by_rank(const RunProfile& run, int busiest) {
  constexpr int kMostListed = 4;
  std::vector<std::string> items;
  for (int index = 0; index < std::ssize(run.ranks); ++index) {
    if (index >= kMostListed && index != busiest) continue;
    const WorkProfile& work = run.ranks[index].work;
    items.push_back(fmt::format("rank {} has {} {}{}", index, amount(work.tokens), run.work_unit(),
                                work.longest > 1 ? fmt::format(" (longest {:.0f})", work.longest) : ""));
  }
  return fmt::format("In an average step {}; an even share is {}. The others wait for the busiest.",
                     fmt::join(items, ", "), amount(run.tokens / run.rank_count()));
}

void check_imbalance(Analysis& analysis) {
  const RunProfile& run = analysis.run;
  if (run.rank_count() == 1 || run.repeated_share > 0) return;
  const int busiest = analysis.slowest_rank([](const RankProfile& rank) { return rank.work.tokens; });
  const ReplayProfile& replay = run.ranks[busiest].replay;
  const WorkProfile even{.tokens = run.tokens / run.rank_count(),
                         .longest = mean_over_ranks(run, [](const RankProfile& rank) { return rank.work.longest; })};
  const double passes_ms = analysis.unexplained.passes_ms();
  // The last rank may be late for another reason, so the busiest rank's own undisturbed time is the limit.
  const RankProfile& most = run.ranks[busiest];
  const double own_ms = most.account.passes_ms() - most.host.off_core_ms;
  const double working_ms =
      std::min(passes_ms, std::max(own_ms, 0.0) * work_ratio(run.most_work, most.work, run.device));
  const double by_count_ms = working_ms * (1 - 1 / work_ratio(run.most_work, even, run.device));
  const double by_replay_ms = replay.own_ms > 0 ? working_ms * (1 - replay.fair_ms / replay.own_ms) : by_count_ms;
  // What the ranks wait on average is how far the last one is behind an even share.
  const double waited_ms = mean_over_ranks(run, [](const RankProfile& rank) { return rank.account[Part::peer_wait]; });
  const double cost_ms = analysis.take_compute(std::min(by_count_ms, run.rehearsal ? by_replay_ms : waited_ms));
  if (cost_ms <= 0) return;

  const bool always_one = run.ranks[busiest].work.tokens - even.tokens > (run.most_work.tokens - even.tokens) / 2;
  Finding finding{.cause = cause::kLengthImbalance,
                  .title = always_one ? fmt::format("Rank {} has more work than the others", busiest)
                                      : "The ranks' shares are unequal",
                  .rank = always_one ? std::optional(busiest) : std::nullopt,
                  .ms_per_step = cost_ms,
                  .evidence = work_by_rank(run, busiest)};
  double saved_ms = cost_ms;
  if (run.fair_tokens < run.most_work.tokens * 0.98) {
    finding.advice = "Divide the samples among the ranks by their lengths, not by their count.";
    finding.changes = {{setting::kBalanced}};
    if (replay.own_ms > 0) saved_ms = by_replay_ms;
  } else if (run.data_samples && *run.data_samples < 2 * run.rank_count()) {
    finding.advice = "The data has too few samples for so many ranks, so use fewer. The prediction is for even shares.";
  } else {
    finding.advice =
        "These samples cannot be split more evenly. Choose a batch that is a multiple of the ranks, with several "
        "samples for each. The prediction is for even shares.";
  }
  finding.predicted_step_ms = analysis.step_ms - saved_ms + analysis.extra_exposure_ms(1 - saved_ms / passes_ms);
  analysis.report(std::move(finding));
}

std::string why_slower(const RankProfile& late, const RankProfile& usual, double outside_ms, double cost_ms) {
  if (outside_ms > cost_ms / 2) {
    return fmt::format(" For {} of that time it is not running: another process has its core, or it is asleep.",
                       format_ms(outside_ms));
  }
  if (late.machine.device != usual.machine.device)
    return fmt::format(" It has a {}, not a {}.", late.machine.device, usual.machine.device);
  if (late.machine.host_ghz < 0.8 * usual.machine.host_ghz) {
    return fmt::format(" Its CPU runs at a measured {:.2f} GHz, not {:.2f}.", late.machine.host_ghz,
                       usual.machine.host_ghz);
  }
  return "";
}

// The cores of a virtual or shared machine drift apart by a third or so, for seconds at a time, with nothing to fix.
bool may_be_drift(const RunProfile& run, const RankProfile& late, const RankProfile& usual, double slower_by) {
  constexpr double kMostDrift = 1.6;
  constexpr double kLongEnoughMs = 30'000;
  return run.device == DeviceKind::cpu && late.machine.cpu == usual.machine.cpu && run.training_ms < kLongEnoughMs &&
         slower_by < kMostDrift;
}

void check_straggler(Analysis& analysis) {
  constexpr double kContended = 1.4;
  const RunProfile& run = analysis.run;
  const auto lost_ms = [&](const RankProfile& rank) { return analysis.lost_to_sharing[&rank - run.ranks.data()]; };
  const auto compute_ms = [&](const RankProfile& rank) { return rank.account.compute_ms() - lost_ms(rank); };
  const auto outside_ms = [&](const RankProfile& rank) {
    return std::max(0.0, rank.host.off_core_ms - lost_ms(rank) - rank.host.other_threads_ms);
  };

  const int index = analysis.slowest_rank(compute_ms);
  const RankProfile& late = run.ranks[index];
  std::vector<const RankProfile*> others;
  for (const RankProfile& rank : run.ranks) {
    if (&rank != &late || run.ranks.size() == 1) others.push_back(&rank);
  }
  std::ranges::sort(others, {}, [&](const RankProfile* rank) { return compute_ms(*rank); });
  const RankProfile& usual = *others[others.size() / 2];
  double behind_ms =
      compute_ms(late) - compute_ms(usual) * std::max(1.0, work_ratio(late.work, usual.work, run.device));
  if (late.work.tokens == 0) behind_ms = 0;
  const double on_core_behind_ms = behind_ms - outside_ms(late) + outside_ms(usual);
  if (on_core_behind_ms > 0 && may_be_drift(run, late, usual, 1 + on_core_behind_ms / (compute_ms(late) - behind_ms))) {
    behind_ms -= on_core_behind_ms;
    if (analysis.significant(on_core_behind_ms)) {
      analysis.note(
          fmt::format("Rank {}'s core took {} longer on equal work, with nothing else on it. Cores of one machine can "
                      "drift apart that far for seconds; a run of over 30 s tells whether it lasts.",
                      index, format_ms(on_core_behind_ms)));
    }
  }
  double cost_ms = analysis.take_compute(std::max(behind_ms, outside_ms(late)));
  // A process that still has the core during the replay also keeps the loader's and the exchange's threads waiting.
  if (late.replay.own_ms > kContended * usual.replay.own_ms) {
    for (const Part part : {Part::exchange, Part::input}) cost_ms += analysis.take(part, outside_ms(late) / 3);
  }

  const bool alone = run.ranks.size() == 1 || behind_ms > cost_ms / 2 || outside_ms(usual) < outside_ms(late) / 2;
  const bool outside = outside_ms(late) > cost_ms / 2;
  Finding finding{
      .cause = cause::kStraggler,
      .title = !alone ? "Something outside the job holds up every rank"
                      : fmt::format(
                            "Rank {} is {}", index,
                            behind_ms > cost_ms / 2 ? "slower on equal work" : "held up by something outside the job"),
      .rank = alone ? std::optional(index) : std::nullopt,
      .ms_per_step = cost_ms,
      .evidence = fmt::format("Rank {} computes {} {} in {}", index, amount(late.work.tokens), run.work_unit(),
                              format_ms(compute_ms(late))),
      .advice = fmt::format("Look on {} for {}. The prediction is for a rank at full speed.", late.machine.host,
                            outside ? "other processes (top), and check which cores the rank may use (lockstep doctor)"
                                    : "a slower or throttled device, or another job on it (lockstep doctor)"),
      .predicted_step_ms = analysis.step_ms - cost_ms};
  if (&usual != &late) {
    finding.evidence += fmt::format(", and rank {} does {} in {}", &usual - run.ranks.data(), amount(usual.work.tokens),
                                    format_ms(compute_ms(usual)));
  }
  finding.evidence += "." + why_slower(late, usual, outside_ms(late), cost_ms);
  analysis.report(std::move(finding));
}

// The part of forward and backward that more ranks do not shorten, if that is most of them.
Finding flat_compute(Analysis& analysis) {
  constexpr double kMostlyFixed = 2.0 / 3;  // then half the share takes over three quarters of the time
  const RunProfile& run = analysis.run;
  const RankProfile& rank = run.ranks[analysis.slowest_rank([](const RankProfile& each) { return each.work.tokens; })];
  const ReplayProfile& replay = rank.replay;
  if (replay.larger_by < 1.5 || replay.fair_ms <= 0) return {};
  // A replay that was slower than the steps themselves was disturbed, and would make compute look flat.
  const double fair_ms = std::min(replay.fair_ms, rank.account.passes_ms() + rank.account[Part::launch]);
  const double fixed_share = ComputeLine::through(fair_ms, replay.larger_by, replay.larger_ms).fixed_ms / fair_ms;
  const double cost_ms = analysis.unexplained.passes_ms() * fixed_share * (1 - 1.0 / run.rank_count());
  const std::string evidence = fmt::format(
      "Forward and backward of a rank's share, {} {}, take {}. Run again on {:.2g} times as many, they take only {}.",
      amount(run.fair_tokens), run.work_unit(), format_ms(fair_ms), replay.larger_by, format_ms(replay.larger_ms));
  if (fixed_share < kMostlyFixed) {
    if (analysis.significant(cost_ms))
      analysis.note("Halving a rank's share of the batch does not halve its compute. " + evidence);
    return {};
  }
  return {.title = "A rank's share of the batch is too small to keep its device busy",
          .ms_per_step = analysis.take_compute(cost_ms),
          .evidence = evidence};
}

void add_fixed_cost_of_exchange(Analysis& analysis, Finding& finding) {
  const RunProfile& run = analysis.run;
  if (run.rank_count() == 1 || !analysis.link_is_blameless()) return;
  const double ms = analysis.take(Part::exchange, analysis.step_ms);
  if (ms > finding.ms_per_step) finding.title = "The step is too short to be worth sharing among ranks";
  if (ms > finding.ms_per_step / 10) {
    finding.evidence += fmt::format(
        "{}The exchange takes {} a step although it sums only {}. That is the fixed cost of any exchange, so a faster "
        "link would not help.",
        finding.evidence.empty() ? "" : " ", format_ms(ms),
        run.gradient_bytes() > 0 ? format_bytes(run.gradient_bytes()) + " of gradients" : "the loss");
  }
  finding.ms_per_step += ms;
}

void advise_on_small_batch(const Analysis& analysis, Finding& finding) {
  constexpr double kClearlyFaster = 0.9;
  const RunProfile& run = analysis.run;
  const bool alone_is_faster = run.repeated_share == 0 && analysis.one_rank_ms() < kClearlyFaster * analysis.step_ms;
  const std::string alone =
      alone_is_faster ? fmt::format("One rank alone would be faster, at about {}.", format_ms(analysis.one_rank_ms()))
                      : "More ranks cannot shorten this step.";
  const std::optional<int> batch = analysis.larger_batch();
  if (alone_is_faster && !run.rehearsal) {
    finding.advice = alone + " Use one.";
    finding.launcher_changes = {{setting::kRanks, "1"}};
    finding.predicted_step_ms = analysis.one_rank_ms();
  } else if (batch) {
    const ComputeLine line = analysis.compute_line();
    const double growth = line.at(1.0 * *batch / run.batch) / line.at(1);
    finding.advice = alone +
                     " Give the ranks a larger batch: the step gets longer, but does more work in each second. The "
                     "learning rate may need to rise with it.";
    finding.changes = {{setting::kBatch, std::to_string(*batch)}};
    finding.predicted_step_ms = analysis.step_ms + line.at(1) * (growth - 1) + analysis.extra_exposure_ms(growth);
  } else {
    finding.advice = fmt::format("{} The data's {} samples are too few for a clearly larger batch, so use fewer ranks.",
                                 alone, run.data_samples.value_or(0));
  }
}

}  // namespace

void check_late_ranks(Analysis& analysis) {
  check_imbalance(analysis);
  check_straggler(analysis);
  double least_wait_ms = analysis.step_ms;
  for (const RankProfile& rank : analysis.run.ranks)
    least_wait_ms = std::min(least_wait_ms, rank.account[Part::peer_wait]);
  if (analysis.significant(least_wait_ms) && analysis.diagnosis.findings.empty()) {
    analysis.note(
        fmt::format("The ranks take turns at being late, so each waits at least {} a step. Their speed varies, as on a "
                    "busy machine.",
                    format_ms(least_wait_ms)));
  }
}

void check_small_batch(Analysis& analysis) {
  Finding finding = flat_compute(analysis);
  add_fixed_cost_of_exchange(analysis, finding);
  if (finding.ms_per_step <= 0) return;
  finding.cause = cause::kSmallBatch;
  advise_on_small_batch(analysis, finding);
  analysis.report(std::move(finding));
}

}  // namespace lockstep
