#include "engine/record/run_record.hpp"

#include <algorithm>

#include "engine/io/parse_number.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {

Account RunRecord::mean_account() const {
  Account mean;
  for (const RankProfile& rank : profile.ranks) mean.add(rank.account, 1 / static_cast<double>(profile.ranks.size()));
  return mean;
}

double RunRecord::contention_ms() const {
  double ms = 0;
  for (const RankProfile& rank : profile.ranks) ms += rank.contention_ms / static_cast<double>(profile.ranks.size());
  return ms;
}

double RunRecord::work_after(const Finding& finding) const {
  const auto change = std::ranges::find(finding.changes, setting::kBatch, &SettingChange::setting);
  const int batch = change == finding.changes.end() ? 0 : parse_number<int>(change->value).value_or(0);
  return batch > 0 && profile.batch > 0 ? 1.0 * batch / profile.batch : 1;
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
  if (run.timed() && (run.profile.tokens > 0 || run.profile.trace)) return;
  throw InputError(fmt::format("the run {} timed no step; run it for more {}", run.name, setting::kSteps));
}

}  // namespace lockstep
