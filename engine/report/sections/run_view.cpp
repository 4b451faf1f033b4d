#include "engine/report/sections/run_view.hpp"

#include <algorithm>

namespace lockstep::report {

double useful_ms(const RunRecord& run) {
  return std::max(0.0, run.mean_account().compute_ms() - run.cost_ms(cause::kDuplicatedWork) - run.contention_ms());
}

std::set<int> culprits_of(const RunRecord& run) {
  std::set<int> ranks;
  for (const Finding& finding : run.diagnosis.findings) {
    if (finding.rank) ranks.insert(*finding.rank);
  }
  return ranks;
}

std::set<int> ranks_to_show(const RunRecord& run, int ranks, int most) {
  std::set<int> shown = culprits_of(run);
  std::erase_if(shown, [&](int rank) { return rank >= ranks; });
  const int count = std::min(ranks, most);
  for (long i = 0; i < count; ++i) shown.insert(static_cast<int>(i * ranks / count));
  return shown;
}

}  // namespace lockstep::report
