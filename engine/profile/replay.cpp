#include "engine/profile/replay.hpp"

#include <algorithm>
#include <numeric>

#include "engine/profile/step_times.hpp"
#include "kernels/runtime/kernel_tracer.hpp"

namespace lockstep {
namespace {

struct Timing {
  double compute_ms = 0;  // forward and backward
  double optimizer_ms = 0;
  double step_ms = 0;
  double tokens = 0;
  double backward_share = 0;  // of forward and backward
};

// Kernels on several streams may overlap.
double busy_ms_of(std::vector<KernelRun> runs) {
  std::ranges::sort(runs, {}, &KernelRun::begin_ms);
  double busy_ms = 0;
  for (double covered = runs.empty() ? 0 : runs.front().begin_ms; const KernelRun& run : runs) {
    busy_ms += std::max(0.0, run.end_ms - std::max(run.begin_ms, covered));
    covered = std::max(covered, run.end_ms);
  }
  return busy_ms;
}

class Replayer : public Immovable {
 public:
  Replayer(Platform& platform, StepperPlan plan, const StepperFactory& make_stepper, Index rounds)
      : platform_(platform), rounds_(rounds) {
    plan.transport = nullptr;
    plan.options.optimizer.learning_rate = 0;
    plan.loading.first_step = 0;
    plan.loading.steps = LoaderPlan::kEndless;
    plan.loading.parts = {.split = plan.loading.parts.split};  // only the device's work is timed
    stepper_ = make_stepper(plan);
    losses_ = platform.pinned_memory().allocate_for_host(stepper_->most_at_once() * sizeof(float));
    losses_.used_on(platform.compute());
    stepper_->queue(losses());  // to warm up
    platform.compute().synchronize();
  }

  ~Replayer() override {
    platform_.spans().observe({});
    platform_.spans().stop();
  }

  // The lower quartile of the rounds' times, as a disturbance only ever adds.
  Timing time() {
    std::vector<PendingTimeline> pending;
    std::vector<double> tokens;
    platform_.spans().start();
    for (Index round = 0; round < rounds_; ++round) {
      tokens.push_back(static_cast<double>(stepper_->queue(losses()).work.tokens));
      pending.push_back(platform_.spans().finish_step());
    }
    platform_.compute().synchronize();

    std::vector<double> token_ms;
    std::vector<double> backward_shares;
    std::vector<double> optimizer_ms;
    std::vector<double> step_ms;
    for (Index round = 0; round < rounds_; ++round) {
      const Account account = account_for(pending[round].read(), platform_.device().info().kind);
      // Rounds differ in size, and the quickest are the short ones, such as an epoch's last. So compare them by the
      // token.
      if (tokens[round] > 0) token_ms.push_back(account.passes_ms() / tokens[round]);
      if (account.passes_ms() > 0) backward_shares.push_back(account[Part::backward] / account.passes_ms());
      optimizer_ms.push_back(account[Part::optimizer]);
      step_ms.push_back(account.step_ms);
    }
    const double mean_tokens = std::reduce(tokens.begin(), tokens.end()) / steps();
    const auto at_once = static_cast<double>(stepper_->most_at_once());
    return {mean_tokens * quantile(token_ms, 0.25), quantile(optimizer_ms, 0.25) / at_once,
            quantile(step_ms, 0.25) / at_once, mean_tokens, quantile(backward_shares, 0.5)};
  }

  // Waits at the end of each span, so that the kernels which have run since are that span's.
  std::map<SpanKey, double> trace(KernelTracer& tracer, std::vector<KernelProfile>& kernels) {
    std::map<SpanKey, double> busy_ms;
    tracer.take();
    platform_.spans().observe([&](const Span& span) {
      platform_.compute().synchronize();
      const std::vector<KernelRun> runs = tracer.take();
      kernels_of_spans_.emplace_back(part_of(span.activity), runs.size());
      busy_ms[{span.activity, span.detail}] += busy_ms_of(runs) / steps();
      for (const KernelRun& run : runs) {
        auto kernel = std::ranges::find_if(kernels, [&](const KernelProfile& each) {
          return each.name == run.name && each.phase == name_of(span.activity);
        });
        if (kernel == kernels.end()) kernel = kernels.insert(kernel, {run.name, name_of(span.activity)});
        kernel->launches += 1 / steps();
        kernel->ms += (run.end_ms - run.begin_ms) / steps();
      }
    });
    time();
    platform_.spans().observe({});
    std::ranges::sort(kernels, std::greater{}, &KernelProfile::ms);
    return busy_ms;
  }

  // Runs the steps without waiting, and knows from trace() how many kernels each span has. A span lasts from the end of
  // the one before to the end of its last kernel. All zero if these steps launch other kernels than those did.
  Account time_with(KernelTracer& tracer) {
    time();
    std::vector<KernelRun> runs = tracer.take();
    std::ranges::sort(runs, {}, &KernelRun::begin_ms);
    std::size_t expected = 0;
    for (const auto& [part, count] : kernels_of_spans_) expected += count;
    if (runs.size() != expected || runs.empty() || kernels_of_spans_.size() % rounds_ != 0) return {};

    std::vector<Account> accounts(rounds_);
    double ended_ms = runs.front().begin_ms;
    auto run = runs.begin();
    for (std::size_t span = 0; span < kernels_of_spans_.size(); ++span) {
      const auto [part, count] = kernels_of_spans_[span];
      const double began_ms = ended_ms;
      for (std::size_t i = 0; i < count; ++i) ended_ms = std::max(ended_ms, run++->end_ms);
      Account& account = accounts[span * rounds_ / kernels_of_spans_.size()];
      account[part] += ended_ms - began_ms;
      account.step_ms += ended_ms - began_ms;
    }
    std::ranges::sort(accounts, {}, &Account::step_ms);
    Account median;
    median.add(accounts[accounts.size() / 2], 1 / static_cast<double>(stepper_->most_at_once()));
    return median;
  }

 private:
  Matrix losses() const { return {losses_.data(), DType::f32, 1, stepper_->most_at_once()}; }
  double steps() const { return static_cast<double>(rounds_ * stepper_->most_at_once()); }

  Platform& platform_;
  Index rounds_;
  Buffer losses_;
  std::unique_ptr<Stepper> stepper_;
  std::vector<std::pair<Part, std::size_t>> kernels_of_spans_;
};

void if_it_fits(Platform& platform, const std::function<void()>& replay) {
  try {
    replay();
  } catch (const std::runtime_error&) {
    platform.compute().synchronize();  // throws if more has gone wrong than that memory ran out
  }
}

void replay_shares(Platform& platform, const ReplaySetup& setup, Index rounds, OwnProfile& own) {
  constexpr double kPlausible = 0.9;
  ReplayProfile& replay = own.run.ranks.front().replay;
  StepperPlan plan = setup.plan;
  plan.options.make_exchange = make_allreduce_exchange;
  const auto time = [&] { return Replayer(platform, plan, setup.make_stepper, rounds).time(); };
  const Timing as_it_was = time();
  const bool was_fair = own.run.fair_tokens >= own.run.most_work.tokens;
  plan.loading.parts = {};
  const Timing fair = was_fair ? as_it_was : time();
  replay.own_ms = as_it_was.compute_ms;
  replay.own_tokens = as_it_was.tokens;
  replay.backward_share = as_it_was.backward_share;
  replay.fair_ms = fair.compute_ms;
  replay.optimizer_ms = fair.optimizer_ms;

  plan.loading.ranks = setup.devices > 0 ? setup.devices : plan.loading.ranks / 2;
  plan.loading.plays_busiest = true;
  if_it_fits(platform, [&] {
    const Timing larger = time();
    if (larger.compute_ms < kPlausible * fair.compute_ms) return;  // more work in less time: the machine was disturbed
    replay.larger_ms = larger.compute_ms;
    replay.larger_by = fair.tokens > 0 ? larger.tokens / fair.tokens : 0;
  });
}

void replay_kernels(Platform& platform, const ReplaySetup& setup, Index rounds, OwnProfile& own) {
  ReplayProfile& replay = own.run.ranks.front().replay;
  try {
    const std::unique_ptr<KernelTracer> tracer = open_kernel_tracer();
    StepperPlan plan = setup.plan;
    if (own.used_graphs)
      plan.options.graphs = GraphUse::never;  // the same kernels, and the host can stop between spans
    Replayer replayer(platform, plan, setup.make_stepper, rounds);
    const std::map<SpanKey, double> busy_ms = replayer.trace(*tracer, replay.kernels);
    if (setup.depth == ProfileDepth::deep && !own.used_graphs && !own.spans.contains({Activity::whole_steps, 0}))
      replay.by_cupti = replayer.time_with(*tracer);
    if (replay.kernels.empty()) throw std::runtime_error("CUPTI recorded nothing; another profiler may be attached");
    separate_idle_time(own, busy_ms);
  } catch (const std::runtime_error& error) {
    platform.compute().synchronize();
    replay.why_no_kernels = error.what();
  }
}

}  // namespace

void replay_steps(Platform& platform, const ReplaySetup& setup, OwnProfile& own) {
  constexpr double kMostRounds = 9;
  constexpr double kStepsOfARound = 4;  // the share as it was, a fair one, and one of twice the size
  constexpr double kPacedShare = 0.1;
  RankProfile& rank = own.run.ranks.front();
  if (setup.depth == ProfileDepth::off || own.run.timed_steps == 0) return;
  const double affordable =
      std::max(1000.0, own.run.training_ms / 20) / (kStepsOfARound * rank.account.compute_ms()) - 1;
  const bool deep = setup.depth == ProfileDepth::deep;
  const auto rounds = static_cast<Index>(std::clamp(affordable, deep ? 3.0 : 1.0, kMostRounds));

  if (setup.plan.loading.ranks > 1 && (deep || affordable >= 1)) {
    if_it_fits(platform, [&] { replay_shares(platform, setup, rounds, own); });  // the optimizer is not sharded there
  }
  const bool paced = rank.host.paced_ms > kPacedShare * rank.account.step_ms;
  if (own.run.device != DeviceKind::cuda || !(deep || paced)) return;
  if (setup.make_faster_stepper) {
    if_it_fits(platform, [&] {
      rank.replay.faster_kernel_ms = Replayer(platform, setup.plan, setup.make_faster_stepper, rounds).time().step_ms;
    });
  }
  replay_kernels(platform, setup, rounds, own);  // last, as launches stay slower once CUPTI has run
}

double contention_ms(const RankProfile& rank, DeviceKind device) {
  const ReplayProfile& replay = rank.replay;
  if (replay.own_tokens <= 0 || replay.backward_share >= 1) return 0;
  // The replay has other batches, and the machine's speed may have changed. Forward has no exchange beside it, so it
  // allows for both, but it hides a change in the passes' proportions. Only what both comparisons show counts.
  const double by_forward_ms = rank.account.passes_ms() - rank.account[Part::forward] / (1 - replay.backward_share);
  const double by_tokens_ms = rank.account.passes_ms() - replay.own_ms * rank.work.tokens / replay.own_tokens;
  double most_ms = rank.hidden_exchange_ms + rank.exchange_arithmetic_ms;
  if (device == DeviceKind::cpu) {
    const double exchange_on_core_ms = rank.host.other_threads_ms - rank.loader.fill_cpu_ms;
    most_ms = std::min({most_ms, rank.host.off_core_ms, exchange_on_core_ms});
  }
  return std::max(0.0, std::min({by_forward_ms, by_tokens_ms, most_ms}));
}

void separate_idle_time(OwnProfile& own, const std::map<SpanKey, double>& busy_ms) {
  RankProfile& rank = own.run.ranks.front();
  for (auto& [key, total] : own.spans) {
    const auto busy = busy_ms.find(key);
    if (busy == busy_ms.end() || key.first == Activity::copy || key.first == Activity::exchange) continue;
    const Part part = part_of(key.first);
    // The other way round, a GPU that was still working while the host was in the allocator lost nothing by it.
    const double idle_ms =
        std::clamp(total.ms - busy->second, total.paced_ms > 0 ? -rank.account[Part::allocator] : 0, total.paced_ms);
    const Part stall = idle_ms > 0 ? Part::launch : Part::allocator;
    total.ms -= idle_ms;
    for (const auto& [account, share] : {std::pair{&rank.account, 1.0}, std::pair{&rank.when_last, rank.last_share}}) {
      const double moved = std::clamp(idle_ms * share, -(*account)[stall], (*account)[part]);
      (*account)[part] -= moved;
      (*account)[stall] += moved;
    }
  }
}

}  // namespace lockstep
