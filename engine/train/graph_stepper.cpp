#include "engine/train/graph_stepper.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

constexpr Index kStepsStaged = 64;
constexpr int kStepsAGraph = 8;

bool can_freeze(const OptimizerOptions& options) {
  return !options.rule && options.kind == OptimizerKind::sgd && options.schedule.kind == ScheduleKind::constant &&
         options.schedule.warmup_steps == 0 && !options.loss_scale;
}

}  // namespace

std::string why_staging_unsupported(const StepperPlan& plan) {
  if (plan.options.graphs == GraphUse::never) return fmt::format("it would ignore {}", setting::kNoGraph);
  if (plan.source->shape().has_missing_targets) return "it cannot skip missing targets";
  const std::optional<Setting> ignored = plan.loading.micro_batches > 1 ? setting::kAccumulate : plan.needs_eager_steps;
  return ignored ? fmt::format("it would ignore {}", *ignored) : "";
}

RowStager make_stager(Platform& platform, const StepperPlan& plan, Index most_steps) {
  require(why_staging_unsupported(plan).empty(), "a stepper follows all of its plan");
  Stream& compute = platform.compute();
  return {*plan.source,
          {platform.device(), platform.memory(), platform.pinned_memory(), compute, compute, platform.spans(),
           platform.tables()},
          plan.loading,
          most_steps};
}

class GraphStepper::PrivateMemory final : public MemorySource {
 public:
  explicit PrivateMemory(Platform& platform) : context_(platform.context()), allocator_(platform.device(), *this) {}

  CachingAllocator& allocator() { return allocator_; }
  std::byte* allocate(std::size_t bytes) override { return segments_.emplace_back(context_.buffer(bytes)).data(); }
  void release(std::byte* /*memory*/) noexcept override {}

 private:
  Context context_;
  std::vector<Buffer> segments_;
  CachingAllocator allocator_;
};

GraphStepper::GraphStepper(Platform& platform, Model& model, const StepperPlan& plan)
    : Stepper(platform, model, plan),
      whole_(plan.transport == nullptr && can_freeze(optimizer().options())),
      // The account needs each exchange in a step of its own, to tell a slow link from a late rank.
      stager_(make_stager(platform, plan, plan.transport != nullptr ? 1 : kStepsStaged)),
      progress_(platform.context().buffer(sizeof(StagedProgress))),
      losses_(platform.context().tensor(DType::f32, 1, stager_.most_steps())),
      private_(std::make_unique<PrivateMemory>(platform)) {
  if (update_has_a_span()) optimizer().record_spans_in(platform.spans());
  if (!whole_) return;
  recorded_optimizer_.emplace(plan.options.optimizer, model.parameters(), platform.context());
  recorded_optimizer_->set_alarm(&progress()->alarm);
}

GraphStepper::~GraphStepper() = default;

QueuedSteps GraphStepper::queue(Matrix losses) {
  StagedRows staged = stager_.stage(losses.cols);
  timed_step_ = staged.steps.front();
  platform_.spans().begin(compute_, Activity::whole_steps);
  compute_.zero(progress(), sizeof(StagedProgress));
  const GradientAlarm alarm{optimizer().alarm(), optimizer().updates() + 1};
  if (whole_) {
    queue_whole_steps(staged.steps);
  } else {
    for (const StagedStep& step : staged.steps) queue_step_in_parts(step);
  }
  launch(ReportStagedSteps{progress(), losses_.view().at<float>(), losses, alarm}, compute_);
  return {std::move(staged.tokens), std::move(staged.work)};
}

void GraphStepper::queue_whole_steps(std::span<const StagedStep> steps) {
  while (!steps.empty()) {
    const StagedStep first = steps.front();
    const auto alike = [&](StagedStep step) {
      return step.rows == first.rows && step.global_rows == first.global_rows;
    };
    const bool many = steps.size() >= kStepsAGraph && std::ranges::all_of(steps.first(kStepsAGraph), alike);
    const int repeats = many ? kStepsAGraph : 1;
    graph_for(first, repeats).replay();
    optimizer().advance(repeats);
    steps = steps.subspan(repeats);
  }
}

void GraphStepper::queue_step_in_parts(StagedStep step) {
  graph_for(step, 1).replay();
  exchange_->sum_loss(loss_, compute_);
  exchange_->submit({0, model_.parameters().gradients().cols}, compute_);
  exchange_->update(optimizer(), compute_);
  launch(end_of_step(), compute_);
}

Graph& GraphStepper::graph_for(StagedStep step, int repeats) {
  std::unique_ptr<Graph>& graph = graphs_[{step.rows, step.global_rows, repeats}];
  if (graph) return *graph;
  graph = record_graph(compute_, [&](Stream& stream) {
    if (!whole_) return launch_step(step, Phase::backward, optimizer(), stream);
    for (int i = 0; i < repeats; ++i) {
      launch_step(step, Phase::update, *recorded_optimizer_, stream);
      launch(end_of_step(), stream);
    }
  });
  return *graph;
}

void GraphStepper::launch_step(StagedStep step, Phase last, Optimizer& updater, Stream& stream) {
  SpanRecorder no_spans(platform_.device(), stream);
  const Context context{.stream = stream, .memory = private_->allocator(), .spans = no_spans, .training = true};
  if (step.rows == 0) {  // this rank still takes part in every allreduce
    stream.zero(loss(), sizeof(float));
    stream.zero(model_.parameters().gradients().data, model_.parameters().gradients().bytes());
  } else {
    const StagedBatches staged = stager_.on_device();
    const Tensor inputs = context.tensor(staged.inputs.dtype, step.rows, staged.inputs.cols);
    const Tensor targets = context.tensor(staged.targets.dtype, step.rows, staged.targets.cols);
    launch(BeginStagedStep{staged, progress(), inputs, targets, loss()}, stream);
    if (last == Phase::input) return;

    Batch batch{
        .packing = Packing(std::vector<Sample>(step.rows, {.length = 1})), .inputs = inputs, .targets = targets};
    batch.layout.host = batch.packing.index();
    LayerPass pass = forward_with_loss(batch, step.global_rows * model_.data().target_values(), context);
    if (last == Phase::forward) return;
    model_.network().backward(pass, pass.dy, /*wants_dx=*/false, context);
  }
  if (last == Phase::update) updater.update(stream);
}

EndStagedStep GraphStepper::end_of_step() const { return {progress(), loss(), losses_.view().at<float>()}; }

// Times graphs that stop after each phase in turn. A rate of zero leaves the weights as they are.
PhaseShares GraphStepper::phase_shares() {
  constexpr int kRounds = 5;
  if (timed_step_.rows == 0) return {};
  OptimizerOptions standing_still = optimizer().options();
  standing_still.learning_rate = 0;
  Optimizer idle(standing_still, model_.parameters(), platform_.context());
  const std::unique_ptr<Event> start = platform_.device().make_event(EventUse::timing);
  const std::unique_ptr<Event> end = platform_.device().make_event(EventUse::timing);
  compute_.zero(progress(), sizeof(StagedProgress));

  const auto ms_up_to = [&](Phase last, double at_least) {
    const std::unique_ptr<Graph> graph = record_graph(compute_, [&](Stream& stream) {
      for (int i = 0; i < kStepsAGraph; ++i) launch_step(timed_step_, last, idle, stream);
    });
    double fastest = INFINITY;
    for (int round = 0; round < kRounds; ++round) {
      compute_.record(*start);
      graph->replay();
      compute_.record(*end);
      compute_.synchronize();
      fastest = std::min(fastest, end->ms_since(*start));
    }
    return std::max(fastest, at_least);
  };
  const double input = ms_up_to(Phase::input, 0);
  const double forward = ms_up_to(Phase::forward, input);
  const double backward = ms_up_to(Phase::backward, forward);
  const double all = update_has_a_span() ? backward : ms_up_to(Phase::update, backward);
  return {input / all, (forward - input) / all, (backward - forward) / all, (all - backward) / all};
}

}  // namespace lockstep
