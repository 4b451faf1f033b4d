// Strong scaling keeps the batch as ranks are added, and weak scaling keeps each rank's share.
#pragma once

#include "engine/diagnosis/comparison.hpp"

namespace lockstep {

inline constexpr int kLargestSweptBatch = 1 << 24;

// A training job that can be run at other rank counts and batch sizes.
class ScalableJob : public Immovable {
 public:
  // With a link, the run is a rehearsal. The record lives as long as the job.
  virtual const RunRecord& run(int ranks, int batch, const std::optional<Link>& link) = 0;
  // The same on two ranks over a free link, with PowerSGD in place of the job's own exchange.
  virtual const RunRecord& rehearse_powersgd(int batch) = 0;
};

// The run's batch, or all of its data if that is clearly less. An epoch's short last batch does not count as less.
int filled_batch(const RunRecord& run);

struct ScalingPlan {
  std::vector<int> ranks;
  int most_real_ranks = 1;  // more are rehearsed over `link`
  Link link = parse_link("pcie4x16");
};

struct ScalingPoint {
  const RunRecord& run;
  std::optional<Comparison> comparison;  // with the run on one rank, which itself has none

  double speedup() const { return comparison ? comparison->speedup : 1; }
};

// The first point is on one rank, at `batch`. If the series ends early, it adds the reason to `notes`.
std::vector<ScalingPoint> measure_scaling(ScalableJob& job, const ScalingPlan& plan, bool weak, int batch,
                                          std::vector<std::string>& notes);

}  // namespace lockstep
