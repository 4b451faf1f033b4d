#include "engine/record/run_record.hpp"

#include <algorithm>

#include "kernels/runtime/errors.hpp"

namespace lockstep {

Account RunRecord::mean_account() const {
  Account mean;
  for (const RankProfile& rank : profile.ranks) mean.add(rank.account, 1 / static_cast<double>(profile.ranks.size()));
  return mean;
}

const Finding* RunRecord::finding(std::string_view cause) const {
  const auto found = std::ranges::find(diagnosis.findings, cause, &Finding::cause);
  return found == diagnosis.findings.end() ? nullptr : &*found;
}

RunRecord with_settings_spelt(RunRecord run, const Spelling& spelling) {
  const auto spell = [&](std::string& text) { text = spelling.text(text); };
  if (run.setup.lstm_kernel_reason) spell(*run.setup.lstm_kernel_reason);
  std::ranges::for_each(run.diagnosis.notes, spell);
  std::ranges::for_each(run.diagnosis.findings, spell, &Finding::evidence);
  std::ranges::for_each(run.diagnosis.findings, spell, &Finding::advice);
  return run;
}

void require_timed_steps(const RunRecord& run) {
  if (run.timed() && run.profile.tokens > 0) return;
  throw InputError(fmt::format("the run {} timed no step; run it for more {}", run.name, setting::kSteps));
}

}  // namespace lockstep
