#include "engine/faults/mistakes.hpp"

#include "engine/io/plural.hpp"
#include "engine/train/session.hpp"

namespace lockstep {
namespace {

struct NoUpdate final : WeightUpdater {
  void update(Stream& /*stream*/) override {}
};

class ForwardOnly final : public Stepper {
 public:
  ForwardOnly(Platform& platform, Model& model, const StepperPlan& plan)
      : Stepper(platform, model, plan), loader_(platform.loader(*plan.source, plan.loading)) {}

  QueuedSteps queue(Matrix losses) override {
    StepBatches batches = loader_.next();
    Context context = platform_.context();
    context.training = true;
    context.step = batches.step;
    compute_.zero(loss(), sizeof(float));
    for (const Batch& batch : batches.micro_batches) forward_with_loss(batch, batches.targets, context);
    exchange_->sum_loss(loss_, compute_);
    exchange_->update(no_update_, compute_);
    launch(Convert{.from = loss_, .to = losses}, compute_);
    return {{batches.tokens}, std::move(batches.work)};
  }

 private:
  NoUpdate no_update_;
  Loader loader_;
};

double own_delay(Setting setting, const RankDelay& delay, const Platform& platform) {
  const int ranks = platform.rehearsal() ? platform.rehearsal()->ranks : platform.world().size();
  if (delay.rank >= ranks) {
    throw InputError(fmt::format("{} names rank {}, but this job has {}, numbered from 0", setting, *delay.rank,
                                 counted(ranks, "rank")));
  }
  // A rehearsal plays the rank that the others wait for.
  return !delay.rank || platform.rehearsal() || delay.rank == platform.world().rank() ? delay.ms : 0;
}

}  // namespace

void apply_mistakes(const Mistakes& mistakes, Platform& platform, StepperPlan& plan) {
  decorate_loader(mistakes, own_delay(setting::kSlowLoader, mistakes.slow_loader, platform), platform, plan);
  decorate_exchange(mistakes, own_delay(setting::kSlowRank, mistakes.slow_rank, platform), plan);
  // A delay of any rank counts, so that all ranks choose the same stepper.
  for (const auto& [made, name] : {std::pair{mistakes.raw_allocation, setting::kRawAllocation},
                                   {mistakes.no_shard, setting::kNoShard},
                                   {mistakes.unbalanced, setting::kUnbalanced},
                                   {mistakes.no_prefetch, setting::kNoPrefetch},
                                   {mistakes.host_data, setting::kHostData},
                                   {mistakes.pageable, setting::kPageableCopies},
                                   {mistakes.pad_to > 0, setting::kPadTo},
                                   {mistakes.slow_loader.ms > 0, setting::kSlowLoader},
                                   {mistakes.no_overlap, setting::kNoOverlap},
                                   {mistakes.forward_only, setting::kForwardOnly},
                                   {mistakes.slow_rank.ms > 0, setting::kSlowRank}}) {
    if (made && !plan.needs_eager_steps) plan.needs_eager_steps = name;
  }
}

std::unique_ptr<Stepper> make_eager_stepper(const Mistakes& mistakes, Platform& platform, Model& model,
                                            const StepperPlan& plan) {
  if (mistakes.forward_only) return std::make_unique<ForwardOnly>(platform, model, plan);
  return std::make_unique<Session>(platform, model, plan);
}

}  // namespace lockstep
