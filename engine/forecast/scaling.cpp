#include "engine/forecast/scaling.hpp"

#include <cmath>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

int filled_batch(const RunRecord& run) {
  double samples = 0;
  for (const RankProfile& rank : run.profile.ranks)
    samples += rank.work.samples * (run.rehearsed() ? run.setup.ranks : 1);
  return samples > 0 && 2 * samples <= run.profile.batch ? static_cast<int>(std::ceil(samples)) : run.profile.batch;
}

std::vector<ScalingPoint> measure_scaling(ScalableJob& job, const ScalingPlan& plan, bool weak, int batch,
                                          std::vector<std::string>& notes) {
  constexpr double kLeastGrowth = 0.6;  // of the tokens that weak scaling asks for; an epoch's last batch is short
  const RunRecord& baseline = job.run(1, batch, {});
  std::vector<ScalingPoint> points{{baseline}};
  for (const int ranks : plan.ranks) {
    if (ranks == 1) continue;
    if (!weak && ranks > filled_batch(baseline)) {
      notes.push_back(fmt::format("Strong scaling of batch {} stops before {} ranks, where some would have no sample.",
                                  batch, ranks));
      break;
    }
    const Index size = weak ? Index{batch} * ranks : batch;
    if (size > kLargestSweptBatch)
      throw InputError(fmt::format("{} ranks at {} samples each are too large a batch", ranks, batch));
    const RunRecord& run =
        job.run(ranks, static_cast<int>(size), ranks > plan.most_real_ranks ? std::optional(plan.link) : std::nullopt);
    if (weak && run.profile.tokens < kLeastGrowth * ranks * baseline.profile.tokens) {
      notes.push_back(fmt::format("Weak scaling of batch {} stops before {} ranks, as the data has too few samples.",
                                  batch, ranks));
      break;
    }
    points.push_back({run, compare_runs(baseline, run)});
  }
  return points;
}

}  // namespace lockstep
