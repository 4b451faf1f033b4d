#include "engine/diagnosis/analysis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/io/units.hpp"

namespace lockstep {
namespace {

// The ranks of a traced job may have begun to record at different times, so their steps can differ.
double step_of(const RunProfile& profile) {
  return profile.trace ? profile.training_ms / static_cast<double>(profile.timed_steps)
                       : profile.ranks.front().account.step_ms;
}

}  // namespace

Analysis::Analysis(const RunProfile& profile)
    : run(profile),
      step_ms(step_of(profile)),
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
  const double sums = run.bucket_count() * (run.exchange.name == name_of(ExchangeKind::powersgd) ? 2 : 1);
  return fit_link(run.small_exchange_ms, run.gradient_bytes() / sums, run.transfer_ms() / sums, run.rank_count());
}

std::optional<ExchangeModel> Analysis::exchange_model() const {
  if (!link()) return std::nullopt;
  const int last = slowest_rank([](const RankProfile& rank) { return rank.last_share; });
  ExchangeModel model{.layers = run.ranks[last].layers,
                      .link = *link(),
                      .ranks = run.rank_count(),
                      .overlap = !run.ranks[last].buckets_held_back};
  model.describe(run, run.ranks[last]);
  Index begin = 0;
  for (const BucketProfile& group : run.buckets) {
    const Index elements = std::llround(group.bytes / run.gradient_bytes() * static_cast<double>(model.elements()));
    for (int i = 0; i < group.count; ++i)
      model.fixed_buckets.push_back({begin + elements * i / group.count, begin + elements * (i + 1) / group.count});
    begin += elements;
  }
  return model;
}

bool Analysis::on_one_machine() const {
  return !run.rehearsal && std::ranges::all_of(run.ranks, [&](const RankProfile& rank) {
    return rank.machine.host == run.ranks.front().machine.host;
  });
}

bool Analysis::link_is_blameless() const {
  constexpr double kUsualHopMs = 0.2;
  constexpr double kSlowestUsualGbPerS = 0.1;
  const int ranks = run.rank_count();
  const bool few_bytes = run.gradient_bytes() <= 64 * 1024;
  const double one_number_ms = run.rehearsal ? run.rehearsal->link.allreduce_ms(0, ranks) : run.small_exchange_ms;
  // Within a machine, a long latency is a thread that waits for a core.
  if (!on_one_machine() && one_number_ms > 2 * (ranks - 1) * kUsualHopMs) return false;
  if (run.rehearsal) {
    const Link& modelled = run.rehearsal->link;
    const double transfer_ms =
        modelled.allreduce_ms(run.gradient_bytes(), ranks) + (run.bucket_count() - 1) * one_number_ms;
    return transfer_ms <= std::max(2 * one_number_ms, kUsualHopMs / 10) ||
           (few_bytes && modelled.gb_per_s >= kSlowestUsualGbPerS && run.bucket_count() <= 2);
  }
  // So short a transfer is timed to within a turn of the scheduler.
  constexpr double kSchedulersTurnMs = 5;
  return run.transfer_ms() <= (few_bytes ? std::max(kSchedulersTurnMs, 10 * one_number_ms) : 2 * one_number_ms);
}

ComputeLine Analysis::compute_line() const {
  const RankProfile& rank = run.ranks[slowest_rank([](const RankProfile& each) { return each.work.tokens; })];
  const ReplayProfile& replay = rank.replay;
  const double passes_ms = rank.account.passes_ms() - rank.contention_ms;
  return ComputeLine::through(passes_ms, replay.larger_by,
                              replay.fair_ms > 0 ? passes_ms * replay.larger_ms / replay.fair_ms : 0);
}

double Analysis::one_rank_ms() const {
  const Account path = run.critical_path();
  ExchangeModel model;
  model.describe(run, run.ranks.front());
  return compute_line().at(run.rank_count()) + model.optimizer_ms + path[Part::launch] + path[Part::allocator] +
         path[Part::other] + run.rank_count() * (path[Part::input] + path[Part::copy]);
}

std::optional<int> Analysis::larger_batch() const {
  const Index batch = std::min<Index>(2 * Index{run.batch}, run.data_samples.value_or(2 * Index{run.batch}));
  return 2 * batch >= 3 * Index{run.batch} ? std::optional(static_cast<int>(batch)) : std::nullopt;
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
