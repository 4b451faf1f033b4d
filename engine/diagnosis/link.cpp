// What the exchange costs: the compute that it slows, the transfer that could have been hidden, and the rest.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnosis/analysis.hpp"
#include "engine/diagnosis/break_even.hpp"
#include "engine/diagnosis/exchange_choice.hpp"
#include "engine/io/plural.hpp"
#include "engine/io/units.hpp"

namespace lockstep {
namespace {

constexpr const char* kLatencyTitle = "The link's latency holds up the step";

// The exposure if each layer's gradients left the moment they were ready, at the rate that was measured. The last
// still pay the latency.
double exposed_at_best_ms(const ExchangeModel& model, const RunProfile& run) {
  // Clipping holds back the weights of a sharded exchange, which no order of the buckets changes.
  const auto weight_bytes = static_cast<double>(size_of(model.traits.weight_type));
  const bool gathers_late = model.kind == ExchangeKind::sharded && model.traits.clips;
  const double late_ms =
      gathers_late ? run.transfer_ms() * weight_bytes / (weight_bytes + static_cast<double>(size_of(model.type))) : 0;
  const double element_ms = (run.transfer_ms() - late_ms) / static_cast<double>(model.elements());
  double link_free_ms = -1e12;
  for (auto layer = model.layers.rbegin(); layer != model.layers.rend(); ++layer)
    link_free_ms = std::max(link_free_ms, -layer->lead_ms) + element_ms * static_cast<double>(layer->elements);
  return std::max(link_free_ms + late_ms, model.link.allreduce_ms(0, model.ranks));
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
std::string when_ranks_pay(const ExchangeModel& model, const ComputeLine& line, double known_shares,
                           const RunProfile& run) {
  const auto batch = static_cast<double>(std::min<Index>(run.batch, run.data_samples.value_or(run.batch)));
  const auto batch_for = [&](const ComputeLine& compute) {
    const double samples = break_even_shares(model, compute).value_or(0) * batch;
    const double digit = std::pow(10, std::max(0.0, std::floor(std::log10(std::max(samples, 1.0))) - 1));
    return std::ceil(samples / digit) * digit;
  };
  const double share_ms = line.at(known_shares) / known_shares;
  const double at_best = batch_for({0, share_ms});
  const double earliest = std::max(at_best, batch);
  const auto beyond_data = [&](double samples) {
    return run.data_samples && samples > static_cast<double>(*run.data_samples);
  };
  if (beyond_data(earliest)) return fmt::format("no batch of the data's {} samples changes that", *run.data_samples);
  const double latest = beyond_data(batch_for(line)) ? 0 : batch_for(line);
  const std::string pay = fmt::format("{} would beat it from a batch of", counted(model.ranks, "rank"));
  if (latest > 0 && latest < 1.25 * earliest) return fmt::format("{} about {:.0f}", pay, latest);
  if (at_best == 0) return "no practical batch changes that";
  return fmt::format("{} {:.0f} {} (lockstep forecast narrows that down)", pay, earliest,
                     latest > 0 ? fmt::format("to {:.0f}", latest) : "or more");
}

std::string does_it_pay(const Analysis& analysis, const ExchangeModel& model, double exposed_ms) {
  const RunProfile& run = analysis.run;
  const ComputeLine line = analysis.compute_line();
  if (run.repeated_share > 0 || line.at(1) + exposed_ms < line.at(model.ranks)) return "";
  return fmt::format(" At this batch one rank alone would be faster, at about {}; {}.",
                     format_ms(analysis.one_rank_ms()),
                     when_ranks_pay(model, line, std::max(run.ranks.front().replay.larger_by, 1.0), run));
}

const RankProfile& last_rank(const Analysis& analysis) {
  return analysis.run.ranks[analysis.slowest_rank([](const RankProfile& each) { return each.last_share; })];
}

// The model, with backward as it would be undisturbed and with the contention that was measured.
ExchangeModel with_contention(ExchangeModel model, const RankProfile& rank) {
  const double hidden_ms = model.transfer_ms() - model.exposed_ms();
  if (hidden_ms <= 0 || rank.contention_ms >= model.backward_ms()) return model;
  model.contention = std::min(rank.contention_ms / hidden_ms, 1.0);
  model.backward_scale = 1 - rank.contention_ms / model.backward_ms();
  return model;
}

// No exchange can save more than the run's own was measured to cost.
double step_with(const Analysis& analysis, const ExchangeModel& own, const ExchangeModel& other) {
  const RankProfile& rank = last_rank(analysis);
  const double update_saved_ms = own.update_ms() - other.update_ms();
  const double link_saved_ms = own.added_ms() - other.added_ms() - update_saved_ms;
  return analysis.step_ms - update_saved_ms -
         std::min(link_saved_ms, rank.account[Part::exchange] + rank.contention_ms);
}

ExchangeChoices choices_for(const Analysis& analysis, const ExchangeModel& model) {
  const ExchangeModel own = with_contention(model, last_rank(analysis));
  return choose_exchange(own, [&](const ExchangeModel& other) { return step_with(analysis, own, other); });
}

// Advises the best exchange, if that is another, and returns it. Leaving PowerSGD would change the result too, and is
// only ever a note.
ExchangeModel advise_exchange(const Analysis& analysis, ExchangeModel model, Finding& finding) {
  const ExchangeChoices choices = choices_for(analysis, model);
  if (choices.best.changes.empty() || model.kind == ExchangeKind::powersgd) return model;
  finding.advice = exchange_advice(choices) + " ";
  finding.changes = choices.best.changes;
  finding.predicted_step_ms = choices.best.step_ms;
  model.kind = choices.best.kind;
  model.type = choices.best.type;
  return model;
}

void note_better_exchange(Analysis& analysis, const ExchangeModel& model) {
  const bool advised = std::ranges::any_of(analysis.diagnosis.findings, [&](const Finding& finding) {
    return finding.cause == cause::kSharedDevice ||
           (model.kind != ExchangeKind::powersgd &&
            (finding.cause == cause::kSlowLink || finding.cause == cause::kExchangeContention));
  });
  const ExchangeChoice best = choices_for(analysis, model).best_uncompressed;
  if (advised || best.kind == model.kind || !analysis.significant(2 * (analysis.step_ms - best.step_ms))) return;
  analysis.note(fmt::format("{} would take the step to about {}.", best.settings(), format_ms(best.step_ms)));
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
  const RankProfile& rank = last_rank(analysis);
  Finding finding{
      .cause = cause::kPoorOverlap,
      .title = "The exchange could run during backward, but comes after it",
      .ms_per_step = cost_ms,
      .evidence = fmt::format(
          "The step waits {} for the gradients' transfer, and would wait only {} if each layer's were sent at once. "
          "The first gradients are ready {} before backward ends, and {} is sent {}.",
          format_ms(exposed_ms), format_ms(exposed_ms - cost_ms), format_ms(model.layers.back().lead_ms),
          analysis.run.bucket_count() == 1 ? "the one bucket"
                                           : "the first of " + counted(analysis.run.bucket_count(), "bucket"),
          rank.first_bucket_lead_ms > cost_ms / 100 ? format_ms(rank.first_bucket_lead_ms) + " before that end"
                                                    : "only at that end")};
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
  if (competes) finding.advice += " The thread that sends them shares a core with backward, which also holds it back.";
  analysis.report(std::move(finding));
}

std::string larger_batch_advice(const Analysis& analysis) {
  return analysis.larger_batch() ? "A larger batch sends the same bytes for more work. " : "";
}

void report_slow_link(Analysis& analysis, const ExchangeModel& model, double cost_ms) {
  const RunProfile& run = analysis.run;
  const double latency_ms = run.bucket_count() * model.link.allreduce_ms(0, model.ranks);
  const double hidden_ms = run.transfer_ms() - cost_ms;
  Finding finding{
      .cause = cause::kSlowLink,
      .title = latency_ms > 0.8 * run.transfer_ms() ? kLatencyTitle : "The link is too slow for the gradients",
      .ms_per_step = cost_ms,
      .evidence =
          fmt::format("Summing {} of gradients over the ranks, in {}, takes {}, as on a link of {}. Backward can run "
                      "beside {} of that, and the step waits for the rest.{}",
                      format_bytes(run.gradient_bytes()), counted(run.bucket_count(), "bucket"),
                      format_ms(run.transfer_ms()), model.link.description(),
                      hidden_ms > 0 ? "only " + format_ms(hidden_ms) : "none", does_it_pay(analysis, model, cost_ms))};
  ExchangeModel advised = advise_exchange(analysis, model, finding);
  if (latency_ms > 0.2 * advised.transfer_ms() && choose_buckets(advised, finding)) {
    finding.advice += "Use fewer buckets, as each pays the link's latency, which is its fixed time for a message. ";
    const RankProfile& rank = last_rank(analysis);
    const ExchangeModel own = with_contention(model, rank);
    advised.contention = own.contention;
    advised.backward_scale = own.backward_scale;
    finding.predicted_step_ms = step_with(analysis, own, advised);
  }
  finding.advice += larger_batch_advice(analysis) +
                    (run.rehearsal ? "lockstep forecast shows what other links would give."
                                   : "lockstep doctor says whether the link is as fast as it should be.");
  analysis.report(std::move(finding));
}

}  // namespace

void check_contention(Analysis& analysis) {
  constexpr double kFastestHostGbPerS = 30;
  const RunProfile& run = analysis.run;
  const std::optional<ExchangeModel> model = analysis.exchange_model();
  const RankProfile& rank = last_rank(analysis);
  const double lost_ms = rank.contention_ms - analysis.lost_to_sharing[&rank - run.ranks.data()];
  if (!model || lost_ms <= 0) return;
  const bool on_gpu = run.device == DeviceKind::cuda;
  Finding finding{
      .cause = cause::kExchangeContention,
      .title = "The exchange slows the backward pass that hides it",
      .ms_per_step = analysis.take(Part::backward, lost_ms),
      .evidence = fmt::format(
          "Backward takes {} beside the exchange, and {} when it is run again without it. The two compete for {}.",
          format_ms(rank.account[Part::backward]), format_ms(rank.account[Part::backward] - rank.contention_ms),
          on_gpu ? "the GPU's multiprocessors and memory" : "a core")};
  advise_exchange(analysis, *model, finding);
  const bool in_a_node = run.rehearsal ? !model->link.between_nodes : analysis.on_one_machine();
  if (!on_gpu) {
    finding.advice += "Leave each rank a core for its exchange.";
  } else if (model->kind == ExchangeKind::powersgd) {
    finding.advice += fmt::format("A lower {} makes the compression less work.", setting::kPowersgdRank);
  } else if (finding.changes.empty() && run.exchange.takes_multiprocessors && in_a_node &&
             model->link.gb_per_s <= kFastestHostGbPerS) {
    finding.advice =
        "Send the gradients through the host's memory. The GPU's copy engines do that, which leaves all its "
        "multiprocessors to backward. The prediction is for a link that is as fast that way.";
    finding.changes = {{setting::kComm, "host"}};
    finding.predicted_step_ms = analysis.step_ms - finding.ms_per_step +
                                analysis.extra_exposure_ms(1 - finding.ms_per_step / rank.account[Part::backward]);
  } else {
    finding.advice += larger_batch_advice(analysis) + "Whatever shortens the exchange also lowers this cost.";
  }
  analysis.report(std::move(finding));
}

void check_exchange(Analysis& analysis) {
  if (analysis.run.rank_count() == 1) return;  // it may wait for its own compression, but it has no link
  const std::optional<ExchangeModel> model = analysis.exchange_model();
  const double exposed_ms = analysis.take(Part::exchange, analysis.step_ms);
  if (!model) {
    return analysis.report(
        {.cause = cause::kSlowLink,
         .title = kLatencyTitle,
         .ms_per_step = exposed_ms,
         .evidence = fmt::format("No gradient is sent, but summing the loss, one number, takes {}.",
                                 format_ms(analysis.run.small_exchange_ms)),
         .advice = larger_batch_advice(analysis) + "With fewer ranks, a sum passes through fewer of them."});
  }
  // Nothing can be hidden behind more backward than there is.
  double hideable_ms = std::clamp(exposed_ms - exposed_at_best_ms(*model, analysis.run), 0.0,
                                  std::max(0.0, model->layers.back().lead_ms));
  // Where neither half is a finding by itself but both together are, the larger names it.
  if (!analysis.significant(std::max(hideable_ms, exposed_ms - hideable_ms)) && hideable_ms < exposed_ms / 2)
    hideable_ms = 0;
  report_slow_link(analysis, *model, exposed_ms - hideable_ms);
  if (hideable_ms > 0) report_poor_overlap(analysis, *model, exposed_ms, hideable_ms);
  note_better_exchange(analysis, *model);
}

}  // namespace lockstep
