#include "engine/train/loop.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "kernels/reduce/reduce.hpp"

namespace lockstep {
namespace {

constexpr Index kMostWarmupSteps = 10;
constexpr const char* kDivergenceRemedy = "lower --lr, or limit the gradient with --clip";

class Loop {
 public:
  Loop(Platform& platform, Model& model, Stepper& stepper, Profiler& profiler, SequenceData& data,
       const LoopOptions& options, const LoopObserver& observer)
      : platform_(platform),
        model_(model),
        stepper_(stepper),
        profiler_(profiler),
        data_(data),
        options_(options),
        observer_(observer),
        steps_ahead_(platform.device().info().kind == DeviceKind::cuda ? 2 : 0),
        losses_(
            platform.pinned_memory().allocate_for_host((steps_ahead_ + 1) * stepper.most_at_once() * sizeof(float))) {
    losses_.used_on(platform.compute());
    result_.warmup_steps = std::min(kMostWarmupSteps, options.steps / 2);
  }

  TrainingResult run() && {
    const Index epoch = data_.valid ? data_.train->steps_per_epoch() : 0;
    platform_.world().barrier();  // so that no rank's first step includes another's start-up
    profiler_.resume();
    while (queued_ < options_.steps) {
      queue_steps(steps_before_next_stop(epoch));
      retire_down_to(steps_ahead_);
      if (queued_ < options_.steps && epoch > 0 && queued_ % epoch == 0) {
        validate();
        profiler_.resume();
      }
    }
    retire_down_to(0);
    profiler_.pause();
    check_final_weights();
    if (data_.valid) validate();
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

  Index steps_before_next_stop(Index epoch) const {
    Index stop = queued_ < result_.warmup_steps ? result_.warmup_steps : options_.steps;
    if (epoch > 0) stop = std::min(stop, round_up(queued_ + 1, epoch));
    return std::min(stop - queued_, stepper_.most_at_once());
  }

  Index driver_allocations() const {
    return platform_.memory().statistics().driver_allocations +
           platform_.pinned_memory().statistics().driver_allocations;
  }

  void queue_steps(Index count) {
    if (queued_ == result_.warmup_steps) uncounted_allocations_ = driver_allocations();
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
      const bool timed = oldest.first_step > result_.warmup_steps;
      profiler_.add(timeline, oldest.steps, oldest.first_step, timed);

      const double ms = timeline.step_ms / static_cast<double>(oldest.losses.cols);
      for (Index i = 0; i < oldest.losses.cols; ++i) {
        record({oldest.first_step + i, *oldest.losses.at<float>(0, i), oldest.steps.tokens[i], ms}, timed);
      }
    }
  }

  void record(const StepReport& report, bool timed) {
    if (!std::isfinite(report.loss)) stop_on(report);
    result_.steps = report.step;
    result_.tokens += report.tokens;
    result_.final_loss = report.loss;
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

  [[noreturn]] void stop_on(const StepReport& report) const {
    wait_for(in_flight_.back());
    throw SharedFailure(fmt::format("the loss at step {} is {}; {}", report.step,
                                    std::isnan(report.loss) ? "not a number" : "infinite", kDivergenceRemedy),
                        kExitFailure);
  }

  // No loss follows the last update to show that it went wrong. All ranks have the same weights, so all agree.
  void check_final_weights() const {
    const Tensor squares = platform_.context().tensor(DType::f32, 1, 1);
    launch(SumOfSquares{model_.parameters().weights(), squares.view().at<float>()}, platform_.compute());
    if (std::isfinite(download<float>(squares, platform_.compute()).front())) return;
    throw SharedFailure(fmt::format("the weights overflowed at step {}; {}", result_.steps, kDivergenceRemedy),
                        kExitFailure);
  }

  // Neither its time nor its allocations count towards the steps'.
  void validate() {
    retire_down_to(0);
    profiler_.pause();
    const Index before = driver_allocations();
    result_.validation = evaluate(platform_, model_, *data_.valid, data_.normalization.targets, options_.micro_batches);
    uncounted_allocations_ += driver_allocations() - before;
    observer_.on_validation(result_.steps, *result_.validation);
  }

  MemoryUse largest_memory_use() const {
    const AllocatorStatistics memory = platform_.memory().statistics();
    const auto mib = [&](std::size_t bytes) {
      return static_cast<double>(bytes + platform_.compute().workspace_bytes()) / kMebibyte;
    };
    const Index late_allocations = result_.steps > 0 ? driver_allocations() - uncounted_allocations_ : 0;
    std::array negated{-mib(memory.peak_live_bytes), -mib(memory.peak_reserved_bytes),
                       -static_cast<double>(late_allocations)};
    platform_.world().minimum(negated);
    return {-negated[0], -negated[1], static_cast<Index>(-negated[2])};
  }

  TrainingResult finish() {
    result_.step_ms = times_.statistics();
    const double timed_ms = result_.step_ms.mean * static_cast<double>(result_.steps - result_.warmup_steps);
    if (timed_ms > 0) result_.tokens_per_second = 1000 * static_cast<double>(timed_tokens_) / timed_ms;
    result_.memory = largest_memory_use();
    return std::move(result_);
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
  std::deque<InFlight> in_flight_;
  StepTimes times_;
  Index queued_ = 0;
  std::size_t launches_ = 0;
  Index timed_tokens_ = 0;
  Index uncounted_allocations_ = 0;
  TrainingResult result_;
};

}  // namespace

TrainingResult run_training(Platform& platform, Model& model, Stepper& stepper, Profiler& profiler, SequenceData& data,
                            const LoopOptions& options, const LoopObserver& observer) {
  return Loop(platform, model, stepper, profiler, data, options, observer).run();
}

}  // namespace lockstep
