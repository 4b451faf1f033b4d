#include "engine/diagnosis/analysis.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/io/units.hpp"

namespace lockstep {

Analysis::Analysis(const RunProfile& profile)
    : run(profile),
      step_ms(profile.ranks.front().account.step_ms),
      unexplained(profile.critical_path()),
      lost_to_sharing(profile.ranks.size()) {}

double Analysis::take(Part part, double ms) {
  const double taken = std::clamp(ms, 0.0, std::max(unexplained[part], 0.0));
  unexplained[part] -= taken;
  return taken;
}

double Analysis::take_compute(double ms) {
  const double compute_ms = unexplained.compute_ms();
  if (compute_ms <= 0) return 0;
  double taken = 0;
  for (const Part part : kComputeParts) taken += take(part, ms * unexplained[part] / compute_ms);
  return taken;
}

void Analysis::report(Finding finding) {
  if (significant(finding.ms_per_step)) return diagnosis.findings.push_back(std::move(finding));
  if (!significant(2 * finding.ms_per_step)) return;
  note(fmt::format("{} ({} of the step). {}", finding.title, format_share(finding.ms_per_step, step_ms),
                   finding.evidence));
}

int Analysis::slowest_rank(const std::function<double(const RankProfile&)>& ms_of) const {
  return static_cast<int>(std::ranges::max_element(run.ranks, {}, ms_of) - run.ranks.begin());
}

std::optional<int> Analysis::culprit(Part part) const {
  if (run.ranks.size() == 1) return std::nullopt;
  const int worst = slowest_rank([&](const RankProfile& rank) { return rank.account[part]; });
  const auto comparable = [&](const RankProfile& rank) {
    return 2 * rank.account[part] > run.ranks[worst].account[part];
  };
  return std::ranges::count_if(run.ranks, comparable) == 1 ? std::optional(worst) : std::nullopt;
}

double Analysis::step_without(const std::function<double(const RankProfile&)>& saved_by, double most_saved_ms) const {
  double ms = step_ms - most_saved_ms;
  for (const RankProfile& rank : run.ranks)
    ms = std::max(ms, rank.account.step_ms - rank.account[Part::peer_wait] - saved_by(rank));
  return ms;
}

std::optional<Link> Analysis::link() const {
  if (run.buckets.empty() || run.transfer_ms() <= 0) return std::nullopt;
  if (run.rehearsal) return run.rehearsal->link;
  const double buckets = run.bucket_count();
  return fit_link(run.small_exchange_ms, run.gradient_bytes() / buckets, run.transfer_ms() / buckets, run.rank_count());
}

std::optional<ExchangeModel> Analysis::exchange_model() const {
  if (!link()) return std::nullopt;
  const int last = slowest_rank([](const RankProfile& rank) { return rank.last_share; });
  ExchangeModel model{.layers = run.ranks[last].layers,
                      .link = *link(),
                      .ranks = run.rank_count(),
                      .type = run.gradient_type,
                      .overlap = !run.ranks[last].buckets_held_back};
  Index begin = 0;
  for (const BucketProfile& group : run.buckets) {
    const Index elements = static_cast<Index>(group.bytes) / size_of(run.gradient_type);
    for (int i = 0; i < group.count; ++i)
      model.fixed_buckets.push_back({begin + elements * i / group.count, begin + elements * (i + 1) / group.count});
    begin += elements;
  }
  return model;
}

double Analysis::extra_exposure_ms(double scale) const {
  std::optional<ExchangeModel> model = exchange_model();
  if (!model) return 0;
  const double now_ms = model->exposed_ms();
  model->backward_scale = scale;
  return model->exposed_ms() - now_ms;
}

bool has_spare_core(const MachineProfile& machine) {
  return machine.shared_cores > std::ssize(machine.sharers) * machine.threads;
}

bool is_bound(const MachineProfile& machine) {
  return machine.shared_cores * machine.machine_ranks < machine.machine_cores * std::ssize(machine.sharers);
}

}  // namespace lockstep
