#include "engine/forecast/workload.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/diagnosis/traced.hpp"
#include "engine/io/plural.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

RehearsedShare share_of(const RunRecord& run, const RunRecord& alone) {
  const RankProfile& rank = run.profile.ranks.front();
  if (rank.account.compute_ms() == 0)
    throw InputError(fmt::format("a forecast needs the account, so it cannot have {} off", setting::kProfile));
  if (rank.account[Part::backward] == 0)
    throw InputError(
        fmt::format("the job ran no backward pass, so no link would matter; drop {}", setting::kForwardOnly));
  ExchangeModel exchange{.ranks = run.setup.ranks};
  exchange.describe(run.profile, rank);
  return {.samples = rank.work.samples,
          .account = rank.account,
          .layers = rank.layers,
          .update_ms = exchange.update_ms(),
          .work = run.profile.tokens / run.setup.ranks / alone.profile.tokens};
}

template <class ShareOn>
void add_strong_shares(Workload& workload, const std::vector<int>& ranks, int most_ranks, const ShareOn& share_on) {
  for (const int count : ranks) {
    if (count <= most_ranks) workload.strong[count] = share_on(count);
  }
  if (ranks.back() > most_ranks) {
    workload.notes.push_back(fmt::format("At the same batch the forecast stops at {}, which have one sample each.",
                                         counted(most_ranks, "rank")));
  }
}

// A rehearsal over a link that keeps the exchange busy for most of backward shows how much that slows it.
double measure_contention(ScalableJob& job, const RunRecord& pair) {
  constexpr double kOfBackward = 0.75;
  const double transfer_ms = kOfBackward * pair.profile.ranks.front().account[Part::backward];
  const Link link = parse_link(fit_link(0, pair.profile.gradient_bytes(), transfer_ms, 2).name);
  const RankProfile& rank = job.run(2, pair.profile.batch, link).profile.ranks.front();
  return rank.hidden_exchange_ms > 0 ? std::min(rank.contention_ms / rank.hidden_exchange_ms, 1.0) : 0;
}

void measure_exchanges(ScalableJob& job, const RunRecord& pair, Workload& workload) {
  ExchangeModel& exchange = workload.exchange;
  exchange.layers = workload.pair.layers;
  exchange.describe(pair.profile, pair.profile.ranks.front());
  if (pair.on_gpu() && pair.profile.gradient_bytes() > 0 && exchange.kind != ExchangeKind::powersgd)
    exchange.contention = measure_contention(job, pair);
  if (exchange.compression_ms || !is_possible(exchange, ExchangeKind::powersgd)) return;
  try {
    const RunRecord& compressed = job.rehearse_powersgd(pair.profile.batch);
    exchange.compression_ms = compressed.profile.ranks.front().exchange_arithmetic_ms;
  } catch (const std::runtime_error&) {
    workload.notes.emplace_back("PowerSGD could not be run here, so its arithmetic is an estimate.");
  }
}

std::vector<LayerProfile> traced_gradients(const RunRecord& run, int rank, std::optional<double> mib) {
  std::vector<LayerProfile> layers = run.profile.ranks[rank].layers;
  if (layers.empty()) {
    throw InputError(
        fmt::format("{} has no backward pass whose gradients could be replayed; record training steps with the CPU's "
                    "activity, and without a CUDA graph",
                    run.name));
  }
  for (LayerProfile& layer : layers) {
    if (mib) layer.elements = std::max<Index>(std::llround(*mib * kMebibyte / sizeof(float)) / std::ssize(layers), 1);
  }
  if (layers.front().elements == 0) {
    throw InputError(
        fmt::format("{} does not have the gradients' sizes; record with record_shapes=True or with `lockstep record`, "
                    "or give their total in MiB",
                    run.name));
  }
  return layers;
}

}  // namespace

Workload rehearse_workload(ScalableJob& job, const RunRecord& alone, const std::vector<int>& ranks) {
  constexpr double kLongestStepMs = 1000;
  const Link free_link = parse_link("free");
  const int batch = filled_batch(alone);
  const auto rehearse = [&](int count, int samples) { return share_of(job.run(count, samples, free_link), alone); };
  Workload workload{.alone_ms = alone.step_ms(),
                    .batch = alone.profile.batch,
                    .data_samples = alone.profile.data_samples,
                    .on_gpu = alone.on_gpu(),
                    .pair = rehearse(2, std::max(batch, 2)),
                    .weak = rehearse(2, 2 * batch)};
  add_strong_shares(workload, ranks, batch, [&](int count) { return rehearse(count, batch); });
  measure_exchanges(job, job.run(2, std::max(batch, 2), free_link), workload);
  try {
    for (const int times : {4, 16}) {
      if (times * alone.step_ms() > kLongestStepMs) break;
      const RunRecord& run = job.run(2, 2 * times * batch, free_link);
      workload.larger.push_back(share_of(run, alone));
      if (filled_batch(run) < run.profile.batch) break;
    }
  } catch (const std::runtime_error&) {
    workload.notes.emplace_back(
        "A much larger share could not be run here, so a break-even batch may not fit in memory.");
  }
  if (!alone.on_gpu()) {
    workload.notes.emplace_back(
        "The ranks rehearsed are CPU ranks. A GPU computes far faster, so its backward pass would hide less of the "
        "same transfer.");
  }
  return workload;
}

Workload workload_of(const StepFigures& figures, const std::vector<int>& ranks) {
  constexpr double kUsualMatrixSide = 1024;
  const auto share_on = [&](int count) {
    // The busiest rank sets the step, and samples are whole.
    const double busiest = figures.batch ? std::ceil(1.0 * *figures.batch / count) / *figures.batch : 1.0 / count;
    RehearsedShare share{
        .samples = busiest * figures.batch.value_or(1), .update_ms = figures.optimizer_ms, .work = 1.0 / count};
    share.account[Part::forward] = busiest * figures.forward_ms;
    share.account[Part::backward] = busiest * figures.backward_ms;
    share.account[Part::optimizer] = figures.optimizer_ms;
    share.account.step_ms = share.account.compute_ms();
    share.layers = {{.elements = std::max<Index>(std::llround(figures.gradient_mib * kMebibyte / sizeof(float)), 1),
                     .backward_ms = share.account[Part::backward]}};
    return share;
  };
  Workload workload{.alone_ms = share_on(1).account.step_ms,
                    .batch = figures.batch,
                    .exchange = {.kind = figures.exchange,
                                 .traits = figures.traits,
                                 .type = figures.gradient_type,
                                 .even_gradients = true,
                                 .optimizer_ms = figures.optimizer_ms},
                    .rehearsed = false,
                    .pair = share_on(figures.batch == 1 ? 1 : 2),
                    .weak = share_on(1)};
  ExchangeProfile& traits = workload.exchange.traits;
  traits.name = name_of(figures.exchange);
  traits.powersgd_bytes = figures.gradient_mib * kMebibyte * 2 * traits.powersgd_rank / kUsualMatrixSide;
  add_strong_shares(workload, ranks, figures.batch.value_or(ranks.back()), share_on);
  workload.notes.emplace_back(
      "Nothing was run. The gradients are taken to become ready evenly through backward, and for PowerSGD to be "
      "matrices of 1024 x 1024 whose compression takes twice as long as the optimizer. At the same batch, forward "
      "and "
      "backward are taken to shrink with a rank's share, which holds only while that still fills the GPU.");
  return workload;
}

Workload traced_workload(const RunRecord& run, std::optional<double> gradient_mib, const std::vector<int>& ranks) {
  const Analysis analysis(run.profile);
  const int rank = critical_rank(analysis);
  const Account& traced = run.profile.ranks[rank].account;
  const HostPace pace(run.profile, rank);
  RehearsedShare whole{.samples = 1,
                       .account = traced,
                       .layers = traced_gradients(run, rank, gradient_mib),
                       .update_ms = traced[Part::optimizer]};
  whole.account.step_ms -= std::exchange(whole.account[Part::exchange], 0) +
                           std::exchange(whole.account[Part::peer_wait], 0) + pace.overhead_ms;
  whole.account[Part::launch] = pace.launch_bound_ms;
  // Where the host sets the pace, the profiler has stretched backward too.
  const double unstretched =
      pace.launch_bound_ms > 0 ? whole.account.step_ms / (whole.account.step_ms + pace.overhead_ms) : 1;

  const auto share_on = [&](int count) {
    RehearsedShare share = whole;
    share.samples = share.work = 1.0 / count;
    const double shrinking_ms = traced.passes_ms() + traced[Part::input] + traced[Part::copy];
    const double busy_ms = whole.account.step_ms - pace.launch_bound_ms - shrinking_ms * (1 - share.work);
    share.account.step_ms = std::clamp(run.on_gpu() ? pace.dispatch_ms : 0, std::max(busy_ms, 0.0),
                                       std::max(busy_ms, whole.account.step_ms));
    share.account[Part::launch] = share.account.step_ms - busy_ms;
    for (LayerProfile& layer : share.layers) {
      layer.backward_ms *= unstretched * share.account.step_ms / whole.account.step_ms;
      layer.lead_ms *= unstretched * share.account.step_ms / whole.account.step_ms;
    }
    return share;
  };
  if (whole.account.step_ms <= 0)
    throw InputError(fmt::format("the steps of {} have no compute to forecast", run.name));
  Workload workload{.alone_ms = whole.account.step_ms,
                    .exchange = {.type = run.profile.gradient_type, .optimizer_ms = traced[Part::optimizer]},
                    .on_gpu = run.on_gpu(),
                    .rehearsed = false,
                    .of_pytorch = true,
                    .pair = share_on(2),
                    .weak = share_on(1)};
  add_strong_shares(workload, ranks, ranks.back(), share_on);
  workload.notes.emplace_back(
      "Nothing was run. The trace's gradients are replayed over each link in DistributedDataParallel's buckets, once a "
      "step. At the same batch, forward, backward and the input are taken to shrink with a rank's share until the host "
      "sets the pace, which holds only while that share still fills the device.");
  if (gradient_mib || !run.profile.trace->has_shapes)
    workload.notes.emplace_back(
        "The gradients are taken to be of one size; a trace with record_shapes=True has each one's.");
  return workload;
}

}  // namespace lockstep
