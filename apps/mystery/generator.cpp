#include "apps/mystery/generator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <random>
#include <sstream>

namespace lockstep::mystery {
namespace {

// All layers are of one size, and each fills a bucket. Sequences of under 20 tokens go down to 1, so that an unbalanced
// split is far from even.
diagnose::Launch launch_with(const Plan& plan, const std::string& flags) {
  std::istringstream words(
      fmt::format("--device cpu --threads 1 --inputs 128 --outputs 16 --hidden 64 --lengths mixed --max-length 19 "
                  "--bucket-mib 0.4 --layers {} --batch {} {}",
                  plan.layers, plan.batch, flags));
  return {.ranks = kRanks,
          .flags = {std::istream_iterator<std::string>(words), {}},
          .launcher_flags = {"--bind-to", "none"}};
}

// Every mystery has a slowed link, so that the buckets are wide enough to see, and their presence says nothing.
std::string planted_flags(const Plan& plan, const RunRecord& healthy) {
  const RankProfile& rank = healthy.profile.ranks.front();
  // A delay must stand out on a busy machine, so it follows the clock. A link that is meant to keep up must do so on
  // an idle one, so it follows the time on the core.
  const double compute_ms = rank.account.compute_ms();
  const double backward_ms = rank.account[Part::backward] * std::min(1.0, rank.host.on_core_ms / compute_ms);
  const std::string& cause = plan.answer.cause;
  const std::string delay = fmt::format("{}:{:.1f}", plan.answer.rank.value_or(0), plan.severity * compute_ms);

  std::string flags;
  double transfer_ms = backward_ms / 4;
  if (cause == cause::kInputBound) {
    // A loader that works ahead costs only what it takes beyond the step.
    flags = plan.prefetches
                ? fmt::format("--slow-loader {}:{:.1f}", plan.answer.rank.value_or(0), (1 + plan.severity) * compute_ms)
                : "--no-prefetch --slow-loader " + delay;
  } else if (cause == cause::kStraggler) {
    flags = "--slow-rank " + delay;
  } else if (cause == cause::kLengthImbalance) {
    flags = "--unbalanced";
  } else if (cause == cause::kDuplicatedWork) {
    flags = "--no-shard";
  } else if (cause == cause::kSlowLink) {
    transfer_ms = rank.account[Part::backward] + plan.severity * compute_ms;
  } else if (cause == cause::kPoorOverlap) {
    flags = "--no-overlap";
    transfer_ms = 0.8 * backward_ms;
  }
  // Between two ranks, an allreduce takes as long as sending its bytes once.
  return fmt::format("--steps 24 --slow-link {:.1f}MB/s,10us {}", healthy.profile.gradient_bytes() / transfer_ms / 1e3,
                     flags);
}

// On a fast machine a step would last only a few of the scheduler's time slices. The exchange's thread waits about one
// of those for a core, which would then be a cause in itself.
int batch_for_a_long_step(int batch, const RunRecord& healthy) {
  constexpr double kLeastComputeMs = 30;
  constexpr double kMostGrowth = 4;
  const double growth = kLeastComputeMs / healthy.profile.ranks.front().account.compute_ms();
  return static_cast<int>(batch * std::clamp(growth, 1.0, kMostGrowth));
}

}  // namespace

// The standard fixes this engine's numbers, though not those of its distributions.
Plan plan_for(std::uint32_t seed) {
  std::mt19937 random(seed);
  const auto below = [&](std::size_t bound) { return static_cast<int>(random() % bound); };
  const Suspect& suspect = kSuspects.at(below(kSuspects.size()));
  Plan plan{.seed = seed,
            .answer = {suspect.cause, below(kRanks)},
            .layers = 4 + below(2),
            .batch = 64 + 8 * below(3),
            .severity = 1.5 + 0.25 * below(5),
            .prefetches = below(2) == 0};
  if (plan.answer.cause == cause::kLengthImbalance) plan.answer.rank = 0;  // it gets the longest sequences
  if (!suspect.has_culprit) plan.answer.rank.reset();
  return plan;
}

bool clearly_shows(const Diagnosis& diagnosis, const Answer& answer) {
  std::vector<Finding> findings = diagnosis.findings;
  std::erase_if(findings, [](const Finding& each) { return each.cause == cause::kStartupDominated; });  // not of a step
  if (findings.empty()) return answer.cause == kNoCause;
  const Finding& first = findings.front();
  return Answer{first.cause, first.rank} == answer &&
         (findings.size() == 1 || 2 * findings[1].ms_per_step <= first.ms_per_step);
}

std::optional<RunRecord> run_with_planted_cause(const Plan& plan, const Trainer& train) {
  constexpr int kAttempts = 4;
  Plan sized = plan;
  const auto train_healthy = [&] { return train(launch_with(sized, "--steps 10")); };
  RunRecord healthy = train_healthy();
  sized.batch = batch_for_a_long_step(plan.batch, healthy);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (attempt > 0 || sized.batch != plan.batch) healthy = train_healthy();
    RunRecord run = train(launch_with(sized, planted_flags(sized, healthy)));
    if (clearly_shows(run.diagnosis, plan.answer)) return run;
  }
  return std::nullopt;
}

}  // namespace lockstep::mystery
