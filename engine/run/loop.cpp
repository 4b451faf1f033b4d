#include "engine/run/loop.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>

#include "engine/run/rank_poll.hpp"
#include "engine/run/training_run.hpp"
#include "engine/train/divergence.hpp"

namespace lockstep {
namespace {

constexpr Index kMostWarmupSteps = 10;
constexpr std::chrono::minutes kTimeBetweenCheckpoints(10);

class Loop {
 public:
  Loop(Platform& platform, Model& model, Stepper& stepper, Profiler& profiler, SequenceData& data, LoopOptions options,
       const LoopObserver& observer)
      : platform_(platform),
        model_(model),
        stepper_(stepper),
        profiler_(profiler),
        data_(data),
        options_(std::move(options)),
        observer_(observer),
        steps_ahead_(platform.device().info().kind == DeviceKind::cuda ? 2 : 0),
        losses_(
            platform.pinned_memory().allocate_for_host((steps_ahead_ + 1) * stepper.most_at_once() * sizeof(float))),
        divergence_(platform, stepper.optimizer()),
        position_(options_.start),
        best_weights_(std::move(options_.best_weights)),
        poll_(platform.world(), position_.step),
        queued_(position_.step),
        saved_step_(position_.step),
        epoch_(data.valid ? data.train->steps_per_epoch() : 0),
        warm_from_(queued_ + std::min(kMostWarmupSteps, (options_.steps - queued_) / 2)) {
    losses_.used_on(platform.compute());
    stepper.allow_late_updates();
  }

  TrainingResult run() && {
    platform_.world().barrier();  // so that no rank's first step includes another's start-up
    observer_.on_lap(RunPart::model);
    do {
      const bool checkpoint_due = run_to_next_pause();
      if (position_.step > options_.start.step && is_multiple(epoch_)) end_epoch();
      if (checkpoint_due && !is_over()) checkpoint();
    } while (!is_over());

    if (stopping_ || options_.checkpoint_every != 0) checkpoint();
    divergence_.check_weights(model_.parameters(), position_.step);
    observer_.on_last_step();
    observer_.on_lap(RunPart::checkpoints);
    choose_final_weights();
    return finish();
  }

 private:
  // One step, or several if the stepper fuses them.
  struct InFlight {
    Index first_step = 0;  // from 1
    Matrix losses;
    QueuedSteps steps;
    PendingTimeline timeline;
  };

  bool is_multiple(Index period) const { return period > 0 && queued_ % period == 0; }
  bool is_done() const { return queued_ == options_.steps || options_.early_stopping.has_run_out(position_); }
  bool is_over() const { return stopping_ || is_done(); }

  // What happens in a pause belongs to no step. Returns whether a checkpoint is due.
  bool run_to_next_pause() {
    platform_.world().announce("");
    profiler_.resume();
    bool checkpoint_due = false;
    while (!is_over()) {
      queue_steps(steps_to_queue());
      retire_down_to(steps_ahead_);
      const Requests requests = poll_.is_due(queued_) ? take_poll() : Requests();
      stopping_ = requests.stop;
      checkpoint_due =
          observer_.on_checkpoint && (requests.checkpoint || is_multiple(options_.checkpoint_every.value_or(0)));
      if (checkpoint_due || is_multiple(epoch_)) break;
    }
    retire_down_to(0);
    profiler_.pause();
    const LossScaler* scaler = stepper_.optimizer().scaler();
    position_.scaling = scaler != nullptr ? scaler->progress(platform_.compute()) : ScalingProgress();
    stepper_.gather_weights();
    observer_.on_lap(RunPart::steps);
    return checkpoint_due;
  }

  // On a slow link one rank ends an allreduce well before another, and it waits out the difference here.
  Requests take_poll() {
    const Clock::time_point start = Clock::now();
    const Requests requests = poll_.take(queued_, own_requests());
    if (platform_.world().size() > 1) platform_.spans().add_host_span(Activity::exchange, start);
    return requests;
  }

  Requests own_requests() const {
    return {.stop = observer_.wants_to_stop(),
            .checkpoint = !options_.checkpoint_every && Clock::now() - saved_at_ > kTimeBetweenCheckpoints};
  }

  Index steps_to_queue() const {
    Index stop = queued_ < warm_from_ ? warm_from_ : options_.steps;
    for (const Index period : {epoch_, options_.checkpoint_every.value_or(0)}) {
      if (period > 0) stop = std::min(stop, round_up(queued_ + 1, period));
    }
    return std::min(stop - queued_, stepper_.most_at_once());
  }

  Index driver_allocations() const {
    return platform_.memory().statistics().driver_allocations +
           platform_.pinned_memory().statistics().driver_allocations;
  }

  void queue_steps(Index count) {
    observer_.on_queue(queued_ + 1);
    if (queued_ == warm_from_) uncounted_allocations_ = driver_allocations();
    const std::size_t slot = launches_++ % (steps_ahead_ + 1) * stepper_.most_at_once();
    const Matrix losses{losses_.data() + slot * sizeof(float), DType::f32, 1, count};
    QueuedSteps steps = stepper_.queue(losses);
    in_flight_.push_back({queued_ + 1, losses, std::move(steps), platform_.spans().finish_step()});
    queued_ += count;
  }

  // Always by count, never by what happens to be finished: then all ranks learn of a step at the same point.
  void retire_down_to(std::size_t count) {
    for (; in_flight_.size() > count; in_flight_.pop_front()) {
      const InFlight& oldest = in_flight_.front();
      wait_for(oldest);
      const StepTimeline timeline = oldest.timeline.read();
      const bool timed = oldest.first_step > warm_from_;
      profiler_.add(timeline, oldest.steps, oldest.first_step, timed);

      const double ms = timeline.step_ms / static_cast<double>(oldest.losses.cols);
      for (Index i = 0; i < oldest.losses.cols; ++i) {
        record({oldest.first_step + i, *oldest.losses.at<float>(0, i), oldest.steps.tokens[i], ms}, timed);
      }
    }
  }

  void record(const StepReport& report, bool timed) {
    if (!divergence_.is_sound(report.step, report.loss)) {
      wait_for(in_flight_.back());
      throw divergence_.failure(report.step, report.loss);
    }
    position_.step = report.step;
    position_.tokens += report.tokens;
    position_.loss = report.loss;
    if (timed) {
      times_.add(report.ms);
      ++result_.timed_steps;
      timed_tokens_ += report.tokens;
    }
    observer_.on_step(report);
  }

  void wait_for(const InFlight& step) const {
    platform_.wait([&] { return step.timeline.done(); }, fmt::format("step {}", step.first_step));
  }

  // Its allocations do not count towards the steps'.
  double validate() {
    platform_.world().announce(fmt::format("the validation after step {}", position_.step));
    const Index before = driver_allocations();
    const Validation validation = evaluate(platform_, model_, data_, options_.micro_batches);
    uncounted_allocations_ += driver_allocations() - before;
    result_.validation = validation;
    validated_step_ = position_.step;
    observer_.on_lap(RunPart::validation);
    return validation.loss;
  }

  void end_epoch() {
    const double loss = validate();
    if (options_.early_stopping.on() && options_.early_stopping.judge(position_, loss)) {
      best_weights_ = download<float>(model_.parameters().weights(), platform_.compute());
    }
    observer_.on_validation(position_.step, result_.validation.value_or(Validation()));
    observer_.on_lap(RunPart::validation);
  }

  void checkpoint() {
    if (!observer_.on_checkpoint || position_.step == saved_step_) return;
    platform_.world().announce(fmt::format("the checkpoint of step {}", position_.step));
    divergence_.check_weights(model_.parameters(), position_.step);
    platform_.world().barrier();  // a sum that a dying rank took part in cannot be trusted
    observer_.on_checkpoint(position_, best_weights_);
    saved_step_ = position_.step;
    saved_at_ = Clock::now();
    observer_.on_lap(RunPart::checkpoints);
  }

  // A run that ends within an epoch is judged there too, but only after its checkpoint: a longer one would not be.
  void choose_final_weights() {
    if (!data_.valid) return;
    const double loss = validated_step_ == position_.step ? result_.validation.value_or(Validation()).loss : validate();
    if (!options_.early_stopping.on()) return;
    const bool last_is_best = position_.best_step == 0 || position_.best_step == position_.step ||
                              options_.early_stopping.is_gain(position_, loss);
    result_.best_step = last_is_best ? position_.step : position_.best_step;
    if (last_is_best) return;
    model_.parameters().upload(best_weights_, platform_.compute());
    validate();
  }

  MemoryUse largest_memory_use() const {
    const AllocatorStatistics memory = platform_.memory().statistics();
    const auto mib = [&](std::size_t bytes) {
      return static_cast<double>(bytes + stepper_.workspace_bytes()) / kMebibyte;
    };
    const Index late_allocations = result_.timed_steps > 0 ? driver_allocations() - uncounted_allocations_ : 0;
    std::array negated{-mib(memory.peak_live_bytes), -mib(memory.peak_reserved_bytes),
                       -static_cast<double>(late_allocations)};
    platform_.world().minimum(negated);
    return {-negated[0], -negated[1], static_cast<Index>(-negated[2])};
  }

  TrainingResult finish() {
    platform_.world().announce(fmt::format("the end of the run, after step {}", position_.step));
    result_.steps = position_.step;
    result_.tokens = position_.tokens;
    if (position_.step > 0) result_.final_loss = position_.loss;
    if (options_.start.step > 0) result_.resumed_from = options_.start.step;
    if (position_.scaling.scale > 0) result_.loss_scale = position_.scaling.scale;
    result_.skipped_steps = position_.scaling.skipped_steps;
    result_.finished = is_done();
    result_.stopped_early = result_.finished && position_.step < options_.steps;
    result_.warmup_steps = position_.step - options_.start.step - result_.timed_steps;
    result_.step_ms = times_.statistics();
    const double timed_ms = result_.step_ms.mean * static_cast<double>(result_.timed_steps);
    if (timed_ms > 0) result_.tokens_per_second = 1000 * static_cast<double>(timed_tokens_) / timed_ms;
    result_.memory = largest_memory_use();
    return result_;
  }

  Platform& platform_;
  Model& model_;
  Stepper& stepper_;
  Profiler& profiler_;
  SequenceData& data_;
  LoopOptions options_;
  const LoopObserver& observer_;
  std::size_t steps_ahead_;
  Buffer losses_;  // a ring, one for each step in flight
  DivergenceCheck divergence_;
  RunPosition position_;  // of the steps that have ended
  std::vector<float> best_weights_;
  RankPoll poll_;
  Index queued_;
  Index saved_step_;
  Index epoch_;      // in steps; 0 if there is nothing to validate
  Index warm_from_;  // steps after this one are timed
  Clock::time_point saved_at_ = Clock::now();
  std::optional<Index> validated_step_;
  bool stopping_ = false;
  std::deque<InFlight> in_flight_;
  StepTimes times_;
  std::size_t launches_ = 0;
  Index timed_tokens_ = 0;
  Index uncounted_allocations_ = 0;
  TrainingResult result_;
};

}  // namespace

TrainingResult run_training(Platform& platform, Model& model, Stepper& stepper, Profiler& profiler, SequenceData& data,
                            LoopOptions options, const LoopObserver& observer) {
  return Loop(platform, model, stepper, profiler, data, std::move(options), observer).run();
}

std::unique_ptr<RunEnding> train(TrainingRun& run) {
  if (!run.begin()) return nullptr;
  TrainingResult result;
  try {
    result = run_training(run.platform_, run.model_, *run.stepper_, *run.profiler_, run.data_, run.loop_options(),
                          run.observer());
  } catch (const std::exception&) {
    run.explain_failure();
  }
  return run.conclude(result);
}

}  // namespace lockstep
