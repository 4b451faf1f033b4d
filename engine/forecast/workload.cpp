#include "engine/forecast/workload.hpp"

#include <cmath>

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
  return {.samples = rank.work.samples,
          .account = rank.account,
          .layers = rank.layers,
          .work = run.profile.tokens / run.setup.ranks / alone.profile.tokens};
}

template <class ShareOn>
void add_strong_shares(Workload& workload, const std::vector<int>& ranks, int most_ranks, const ShareOn& share_on) {
  for (const int count : ranks) {
    if (count <= most_ranks) workload.strong[count] = share_on(count);
  }
  if (ranks.back() > most_ranks) {
    workload.notes.push_back(
        fmt::format("At the same batch the sweep stops at {}, a sample each.", counted(most_ranks, "rank")));
  }
}

}  // namespace

Workload rehearse_workload(ScalableJob& job, const RunRecord& alone, const std::vector<int>& ranks) {
  constexpr double kLongestStepMs = 1000;
  const Link free_link = parse_link("free");
  const int batch = filled_batch(alone);
  const auto rehearse = [&](int count, int samples) { return share_of(job.run(count, samples, free_link), alone); };
  Workload workload{.alone_ms = alone.step_ms(),
                    .batch = alone.profile.batch,
                    .on_gpu = alone.on_gpu(),
                    .pair = rehearse(2, std::max(batch, 2)),
                    .weak = rehearse(2, 2 * batch)};
  add_strong_shares(workload, ranks, batch, [&](int count) { return rehearse(count, batch); });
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
        "The ranks rehearsed are CPU ranks. A GPU computes far faster, so the same link hides less.");
  }
  return workload;
}

Workload workload_of(const StepFigures& figures, const std::vector<int>& ranks) {
  const auto share_on = [&](int count) {
    // The busiest rank sets the step, and samples are whole.
    const double busiest = figures.batch ? std::ceil(1.0 * *figures.batch / count) / *figures.batch : 1.0 / count;
    RehearsedShare share{.samples = busiest * figures.batch.value_or(1), .work = 1.0 / count, .even_gradients = true};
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
                    .rehearsed = false,
                    .pair = share_on(figures.batch == 1 ? 1 : 2),
                    .weak = share_on(1)};
  add_strong_shares(workload, ranks, figures.batch.value_or(ranks.back()), share_on);
  workload.notes.emplace_back(
      "Nothing was run. The gradients are taken to become ready evenly through backward. At the same batch, forward "
      "and "
      "backward are taken to shrink with a rank's share, which holds only while that still fills the GPU.");
  return workload;
}

}  // namespace lockstep
