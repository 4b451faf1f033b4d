// Transfer that compute did not hide: could it have?
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnosis/inquiry.hpp"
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

std::vector<std::string> bucket_flags(std::optional<double> mib) {
  return {"--bucket-mib", mib ? fmt::format("{:g}", *mib) : "auto"};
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
  const double earliest = std::max<double>(batch_for({0, share_ms}), batch);
  const double latest = batch_for(line);
  const std::string pay = fmt::format("{} begin to pay at a batch of", counted(model.ranks, "rank"));
  if (latest > 0 && latest < 1.25 * earliest) return fmt::format("{} about {:.0f}", pay, latest);
  if (batch_for({0, share_ms}) == 0) return "no batch within reach changes that";
  return fmt::format("{} {:.0f} {} (lockstep forecast narrows that down)", pay, earliest,
                     latest > 0 ? fmt::format("to {:.0f}", latest) : "or more");
}

std::string does_it_pay(const Inquiry& inquiry, const ExchangeModel& model, double exposed_ms) {
  const RunProfile& run = inquiry.run;
  const RankProfile& rank = run.ranks.front();
  const ReplayProfile& replay = rank.replay;
  const double passes_ms = rank.account[Part::forward] + rank.account[Part::backward];
  const ComputeLine line = ComputeLine::through(passes_ms, replay.larger_by,
                                                replay.fair_ms > 0 ? passes_ms * replay.larger_ms / replay.fair_ms : 0);
  if (run.repeated_share > 0 || line.at(1) + exposed_ms < line.at(model.ranks)) return "";
  return fmt::format(" At this batch one rank alone would be faster, at about {}; {}.",
                     format_ms(line.at(model.ranks) + rank.account[Part::optimizer]),
                     when_ranks_pay(model, line, std::max(replay.larger_by, 1.0), run.batch));
}

void report_poor_overlap(Inquiry& inquiry, ExchangeModel model, double exposed_ms, double cost_ms) {
  const RankProfile& rank =
      inquiry.run.ranks[inquiry.slowest_rank([](const RankProfile& each) { return each.last_share; })];
  const int buckets = inquiry.run.bucket_count();
  Finding finding{.cause = "poor-overlap",
                  .title = "The exchange could be hidden behind backward, but is not",
                  .ms_per_step = cost_ms,
                  .evidence = fmt::format("{} of transfer is exposed, where {} would do. The first gradients are ready "
                                          "{} before backward ends, and the first of {} leaves {}.",
                                          format_ms(exposed_ms), format_ms(exposed_ms - cost_ms),
                                          format_ms(model.layers.back().lead_ms), counted(buckets, "bucket"),
                                          rank.first_bucket_lead_ms > inquiry.step_ms / 100
                                              ? format_ms(rank.first_bucket_lead_ms) + " before"
                                              : "only then")};
  if (buckets > 1 && rank.first_bucket_lead_ms <= inquiry.step_ms / 100) finding.flags = {"--overlap"};
  const bool competes =
      !has_spare_core(rank.machine) && inquiry.run.device == DeviceKind::cpu && !inquiry.run.rehearsal;
  model.bucket_mib = model.best_bucket_mib();
  if (const double planned_ms = model.exposed_ms(); planned_ms < exposed_ms - cost_ms / 2) {
    finding.advice = "Send each layer's gradients as soon as they are ready.";
    if (model.bucket_mib || finding.flags.empty())
      std::ranges::copy(bucket_flags(model.bucket_mib), std::back_inserter(finding.flags));
    // With no core of its own, the exchange's thread takes its time from backward.
    const double stolen_ms =
        competes ? std::min(rank.host.other_threads_ms, exposed_ms) * (1 - planned_ms / exposed_ms) : 0;
    finding.predicted_step_ms = inquiry.step_ms - exposed_ms + planned_ms + stolen_ms;
  } else {
    finding.advice = "Smaller buckets would leave sooner, but lose as much to the link's latency.";
  }
  if (competes) {
    finding.advice += " The exchange's thread has no core of its own, which also holds it back.";
  }
  inquiry.report(std::move(finding));
}

void report_slow_link(Inquiry& inquiry, ExchangeModel model, double cost_ms) {
  const RunProfile& run = inquiry.run;
  Finding finding{.cause = "slow-link",
                  .title = "The link is too slow for the gradients",
                  .ms_per_step = cost_ms,
                  .evidence = fmt::format(
                      "Summing {} in {} takes {}, as on a link of {}, and backward can hide only {} of that.{}",
                      format_bytes(run.gradient_bytes()), counted(run.bucket_count(), "bucket"),
                      format_ms(run.transfer_ms()), model.link.name,
                      format_ms(std::max(0.0, run.transfer_ms() - cost_ms)), does_it_pay(inquiry, model, cost_ms))};
  const double modelled_ms = model.exposed_ms();
  const double latency_ms = run.bucket_count() * model.link.allreduce_ms(0, model.ranks);
  if (model.type == DType::f32 && latency_ms < 0.8 * run.transfer_ms()) {
    finding.advice = "Send the gradients in bf16, which halves the bytes. ";
    finding.flags = {"--grad-precision", "bf16"};
    model.type = DType::bf16;
  }
  if (latency_ms > 0.2 * run.transfer_ms() && run.bucket_count() > 1) {
    model.bucket_mib = model.best_bucket_mib();
    finding.advice += "Use fewer buckets, as each pays the latency. ";
    std::ranges::copy(bucket_flags(model.bucket_mib), std::back_inserter(finding.flags));
  }
  finding.advice +=
      "A larger batch spreads the cost over more work, and lockstep doctor says whether the link is as fast as it "
      "should be.";
  // Transfer that could have been hidden shrinks with the rest.
  const double hideable_ms = inquiry.run.critical_path()[Part::exchange] - cost_ms;
  const double shrink = model.type == run.gradient_type ? 1 : 0.5;
  if (!finding.flags.empty()) {
    finding.predicted_step_ms = inquiry.step_ms - std::min(modelled_ms - model.exposed_ms(), cost_ms + hideable_ms);
    if (run.ranks.front().first_bucket_lead_ms <= 0)
      *finding.predicted_step_ms = inquiry.step_ms - (cost_ms + hideable_ms) * (1 - shrink);
  }
  inquiry.report(std::move(finding));
}

}  // namespace

void check_exchange(Inquiry& inquiry) {
  const std::optional<ExchangeModel> model = inquiry.exchange_model();
  const double exposed_ms = inquiry.take(Part::exchange, inquiry.step_ms);
  if (!model || exposed_ms <= 0) return;
  double unavoidable_ms = std::min(exposed_ms, exposed_at_best_ms(*model, inquiry.run));
  // Where neither half is a finding by itself but both together are, the larger names it.
  if (!inquiry.significant(std::max(unavoidable_ms, exposed_ms - unavoidable_ms)) && unavoidable_ms > exposed_ms / 2)
    unavoidable_ms = exposed_ms;
  report_slow_link(inquiry, *model, unavoidable_ms);
  report_poor_overlap(inquiry, *model, exposed_ms, exposed_ms - unavoidable_ms);
}

}  // namespace lockstep
