// Splits the transfer that compute did not hide into what it could have hidden and what it could not.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnosis/analysis.hpp"
#include "engine/diagnosis/break_even.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

// The exposure if each layer's gradients left the moment they were ready, at the rate that was measured.
double exposed_at_best_ms(ExchangeModel model, const RunProfile& run) {
  const double hops = 2.0 * (model.ranks - 1);
  model.link = {.gb_per_s = hops * run.gradient_bytes() / model.ranks / run.transfer_ms() / 1e6};
  double link_free_ms = -1e12;
  for (auto layer = model.layers.rbegin(); layer != model.layers.rend(); ++layer) {
    link_free_ms = std::max(link_free_ms, -layer->lead_ms) +
                   model.link.allreduce_ms(static_cast<double>(layer->elements * size_of(model.type)), model.ranks);
  }
  return link_free_ms;
}

// The smallest multiple of the measured share at which the ranks beat one rank that has all their work.
std::optional<double> break_even_shares(ExchangeModel exchange, const ComputeLine& compute) {
  constexpr double kGrowth = 1.05;
  constexpr double kMostShares = 4096;
  std::vector<double> multiples;
  for (double shares = 1; shares <= kMostShares; shares *= kGrowth) multiples.push_back(shares);
  return break_even(multiples, [&](double shares) {
    exchange.backward_scale = compute.at(shares) / compute.at(1);
    return compute.at(shares) + exchange.exposed_ms() < compute.at(shares * exchange.ranks);
  });
}

// Compute was measured only up to `known_shares`. Beyond, a further share costs at least what the last one did, and at
// most what one cost on average, which it will once the device is full.
std::string when_ranks_pay(const ExchangeModel& model, const ComputeLine& line, double known_shares, int batch) {
  const auto batch_for = [&](const ComputeLine& compute) {
    const double samples = break_even_shares(model, compute).value_or(0) * batch;
    const double digit = std::pow(10, std::max(0.0, std::floor(std::log10(std::max(samples, 1.0))) - 1));
    return std::ceil(samples / digit) * digit;
  };
  const double share_ms = line.at(known_shares) / known_shares;
  const double at_best = batch_for({0, share_ms});
  const double earliest = std::max<double>(at_best, batch);
  const double latest = batch_for(line);
  const std::string pay = fmt::format("{} begin to pay at a batch of", counted(model.ranks, "rank"));
  if (latest > 0 && latest < 1.25 * earliest) return fmt::format("{} about {:.0f}", pay, latest);
  if (at_best == 0) return "no batch within reach changes that";
  return fmt::format("{} {:.0f} {} (lockstep forecast narrows that down)", pay, earliest,
                     latest > 0 ? fmt::format("to {:.0f}", latest) : "or more");
}

std::string does_it_pay(const Analysis& analysis, const ExchangeModel& model, double exposed_ms) {
  const RunProfile& run = analysis.run;
  const RankProfile& rank = run.ranks.front();
  const ReplayProfile& replay = rank.replay;
  const double passes_ms = rank.account.passes_ms();
  const ComputeLine line = ComputeLine::through(passes_ms, replay.larger_by,
                                                replay.fair_ms > 0 ? passes_ms * replay.larger_ms / replay.fair_ms : 0);
  if (run.repeated_share > 0 || line.at(1) + exposed_ms < line.at(model.ranks)) return "";
  return fmt::format(" At this batch one rank alone would be faster, at about {}; {}.",
                     format_ms(line.at(model.ranks) + rank.account[Part::optimizer]),
                     when_ranks_pay(model, line, std::max(replay.larger_by, 1.0), run.batch));
}

// Switches to the best buckets, and advises them, if they expose clearly less than the run's own.
bool choose_buckets(ExchangeModel& model, Finding& finding) {
  constexpr double kClearlyLess = 0.9;
  ExchangeModel best = model;
  best.fixed_buckets.clear();
  best.bucket_mib = model.best_bucket_mib();
  if (best.exposed_ms() >= kClearlyLess * model.exposed_ms()) return false;
  finding.changes.push_back({setting::kBucketMib, best.bucket_mib ? fmt::format("{:g}", *best.bucket_mib) : "auto"});
  model = best;
  return true;
}

void report_poor_overlap(Analysis& analysis, const ExchangeModel& model, double exposed_ms, double cost_ms) {
  const RankProfile& rank =
      analysis.run.ranks[analysis.slowest_rank([](const RankProfile& each) { return each.last_share; })];
  Finding finding{
      .cause = cause::kPoorOverlap,
      .title = "The exchange could be hidden behind backward, but is not",
      .ms_per_step = cost_ms,
      .evidence = fmt::format(
          "{} of transfer is exposed, where {} would do. The first gradients are ready {} before backward ends, and {} "
          "leaves {}.",
          format_ms(exposed_ms), format_ms(exposed_ms - cost_ms), format_ms(model.layers.back().lead_ms),
          analysis.run.bucket_count() == 1 ? "the one bucket"
                                           : "the first of " + counted(analysis.run.bucket_count(), "bucket"),
          rank.first_bucket_lead_ms > cost_ms / 100 ? format_ms(rank.first_bucket_lead_ms) + " before" : "only then")};
  ExchangeModel advised = model;
  advised.overlap = true;
  choose_buckets(advised, finding);
  // If the run's own buckets were complete before they were sent, then overlap was switched off.
  ExchangeModel released = model;
  released.overlap = true;
  if (released.exposed_ms() < model.exposed_ms()) finding.changes.insert(finding.changes.begin(), {setting::kOverlap});

  const bool competes =
      !has_spare_core(rank.machine) && analysis.run.device == DeviceKind::cpu && !analysis.run.rehearsal;
  if (finding.changes.empty()) {
    finding.advice =
        "No other bucket size would do clearly better: smaller ones leave sooner, but pay the link's latency more "
        "often.";
  } else {
    finding.advice = "Send each layer's gradients as soon as they are ready.";
    const double hidden_ms = std::min(model.exposed_ms() - advised.exposed_ms(), exposed_ms);
    // With no core of its own, the exchange's thread takes its time from backward.
    const double contended_ms = competes ? std::min(rank.host.other_threads_ms / exposed_ms, 1.0) * hidden_ms : 0;
    finding.predicted_step_ms = analysis.step_ms - hidden_ms + contended_ms;
  }
  if (competes) finding.advice += " The exchange's thread has no core of its own, which also holds it back.";
  analysis.report(std::move(finding));
}

void report_slow_link(Analysis& analysis, const ExchangeModel& model, double exposed_ms, double cost_ms) {
  const RunProfile& run = analysis.run;
  Finding finding{.cause = cause::kSlowLink,
                  .title = "The link is too slow for the gradients",
                  .ms_per_step = cost_ms,
                  .evidence = fmt::format(
                      "Summing {} in {} takes {}, as on a link of {}, and backward can hide only {} of that.{}",
                      format_bytes(run.gradient_bytes()), counted(run.bucket_count(), "bucket"),
                      format_ms(run.transfer_ms()), model.link.name,
                      format_ms(std::max(0.0, run.transfer_ms() - cost_ms)), does_it_pay(analysis, model, cost_ms))};
  ExchangeModel advised = model;
  const double latency_ms = run.bucket_count() * model.link.allreduce_ms(0, model.ranks);
  if (model.type == DType::f32 && latency_ms < 0.8 * run.transfer_ms()) {
    finding.advice = "Send the gradients in bf16, which halves the bytes. ";
    finding.changes = {{setting::kGradPrecision, "bf16"}};
    advised.type = DType::bf16;
  }
  if (latency_ms > 0.2 * run.transfer_ms() && choose_buckets(advised, finding))
    finding.advice += "Use fewer buckets, as each pays the latency. ";
  finding.advice +=
      "A larger batch spreads the cost over more work, and lockstep doctor says whether the link is as fast as it "
      "should be.";
  if (!finding.changes.empty())
    finding.predicted_step_ms = analysis.step_ms - std::min(model.exposed_ms() - advised.exposed_ms(), exposed_ms);
  analysis.report(std::move(finding));
}

}  // namespace

void check_exchange(Analysis& analysis) {
  const std::optional<ExchangeModel> model = analysis.exchange_model();
  const double exposed_ms = analysis.take(Part::exchange, analysis.step_ms);
  if (exposed_ms <= 0) return;
  if (!model) {
    return analysis.report({.cause = cause::kSlowLink,
                            .title = "The link's latency holds up the step",
                            .ms_per_step = exposed_ms,
                            .evidence = fmt::format("No gradient is sent, but summing the loss, one number, takes {}.",
                                                    format_ms(analysis.run.small_exchange_ms)),
                            .advice = "A larger batch spreads the cost over more work."});
  }
  // Nothing can be hidden behind more backward than there is.
  double hideable_ms = std::clamp(exposed_ms - exposed_at_best_ms(*model, analysis.run), 0.0,
                                  std::max(0.0, model->layers.back().lead_ms));
  // Where neither half is a finding by itself but both together are, the larger names it.
  if (!analysis.significant(std::max(hideable_ms, exposed_ms - hideable_ms)) && hideable_ms < exposed_ms / 2)
    hideable_ms = 0;
  report_slow_link(analysis, *model, exposed_ms, exposed_ms - hideable_ms);
  report_poor_overlap(analysis, *model, exposed_ms, hideable_ms);
}

}  // namespace lockstep
