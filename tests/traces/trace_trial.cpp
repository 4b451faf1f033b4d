#include "tests/traces/trace_trial.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/kineto/traced_run.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::testing {

bool try_trace(const std::filesystem::path& path) try {
  const RunRecord run = kineto::read_traced_run({path});
  for (const RankProfile& rank : run.profile.ranks) {
    const Account& account = rank.account;
    const double sum = std::accumulate(account.parts.begin(), account.parts.end(), 0.0);
    require(std::abs(sum - account.step_ms) <= 1e-6 * account.step_ms, "the parts add up to the step");
    require(std::ranges::min(account.parts) >= 0, "no part is negative");
  }
  for (const Finding& finding : run.diagnosis.findings)
    require(std::isfinite(finding.ms_per_step + finding.predicted_step_ms.value_or(0)), "a finding has numbers");
  return true;
} catch (const InputError&) {
  return false;
}

}  // namespace lockstep::testing
