#include "engine/run/training_run.hpp"

#include <algorithm>
#include <cerrno>

#include "engine/profile/gather.hpp"
#include "engine/run/model_file.hpp"
#include "engine/run/named_tensors.hpp"
#include "engine/train/divergence.hpp"
#include "engine/train/memory_advice.hpp"
#include "kernels/runtime/build_config.hpp"

namespace lockstep {
namespace {

Index planned_steps(const TrainingOptions& options, const ModelTraining& model, Index steps_per_epoch,
                    DeviceKind device, std::vector<std::string>& notes) {
  constexpr Index kDefaultEpochs = 20;
  if (options.epochs) return std::min(*options.epochs * steps_per_epoch, options.steps.value_or(INT64_MAX));
  if (options.steps) return *options.steps;
  if (options.data.train) return kDefaultEpochs * steps_per_epoch;
  if (device == DeviceKind::cuda || model.cpu_steps == model.gpu_steps) return model.gpu_steps;
  notes.push_back(fmt::format("On a CPU the built-in workload runs only {} steps, not {}. {} sets another number.",
                              model.cpu_steps, model.gpu_steps, setting::kSteps));
  return model.cpu_steps;
}

// Only an epoch's last batch can be short.
std::optional<Index> count_samples(SampleSource& source, int batch) {
  const Index last_step = source.steps_per_epoch() - 1;
  return last_step < 0 ? std::nullopt : std::optional(last_step * batch + std::ssize(source.draw(last_step)));
}

ExchangeProfile describe_exchange(const std::string& name, const TrainerOptions& options,
                                  const ParameterStore& parameters, const Transport* transport) {
  ExchangeProfile exchange{
      .name = name,
      .powersgd_rank = options.exchange.powersgd_rank,
      .shardable = !options.optimizer.rule || options.optimizer.rule->elementwise(),
      .takes_multiprocessors = transport != nullptr && transport->multiprocessors() > 0,
      .clips = options.optimizer.clip || options.optimizer.loss_scale || parameters.precision() == Precision::fp16,
      .weight_type = operand_type(parameters.precision())};
  for (const NamedParameter& tensor : parameters.named()) {
    exchange.powersgd_bytes +=
        static_cast<double>(powersgd_elements(tensor.shape, exchange.powersgd_rank) * size_of(DType::f32));
  }
  return exchange;
}

}  // namespace

StepperPlan plan_steps(const TrainingOptions& options, Platform& platform, SampleSource& source, Index steps) {
  StepperPlan plan{&source, platform.transport(), platform.loader_plan(steps, options.micro_batches), options.trainer};
  plan.options.optimizer.schedule.total_steps = steps;
  // Nothing overlaps when ranks take turns on a GPU, and each bucket would cost them two turns.
  constexpr double kAnyModelMib = 1e6;
  if (platform.sharing().take_turns() && !plan.options.bucket_mib) plan.options.bucket_mib = kAnyModelMib;
  plan.options.exchange.seed = options.data.seed;
  // On one rank, a graph or a fused kernel would skip the exchange.
  if (plan.transport == nullptr && plan.options.exchange.kind == ExchangeKind::powersgd) {
    plan.needs_eager_steps = setting::kExchange;
  }
  if (platform.rehearsal()) {
    plan.loading.ranks = platform.rehearsal()->ranks;
    plan.loading.plays_busiest = true;
  }
  apply_mistakes(options.mistakes, platform, plan);
  return plan;
}

bool TrainingRun::begin() {
  find_start();
  const bool has_weights = !start_.state.weights.empty();
  world_.agree([&] {
    if (has_weights) model_.parameters().upload(start_.state.weights, platform_.compute());
  });
  if (start_.already_finished) {
    if (has_weights) call_after_training();
    if (writer_) front_end_.show_already_finished(writer_->folder(), start_.notes);
    return false;
  }
  prepare_stepper();
  if (!options_.resume) open_folder();  // only now, so that a run with bad settings leaves no folder
  const Index first_step = start_.state.position.step;
  world_.agree([&] {
    const Index epoch = data_.valid ? data_.train->steps_per_epoch() : 0;
    const Index lost = writer_ ? writer_->begin(first_step, epoch, file_without_weights(model_, data_)) : 0;
    if (lost > 0)
      start_.notes.push_back(fmt::format("metrics.jsonl lacks {} of the steps before the checkpoint.", lost));
  });
  start_making_room();
  describe_setup();
  if (writer_) {
    writer_->save([text = front_end_.config(record_.setup, first_step, start_.steps)](const RunFolder& folder) {
      folder.write_config(text);
    });
  }
  profiler_.emplace(platform_, model_.parameters(), options_.profile);
  if (options_.mistakes.host_slowdown > 1) slow_host_.emplace(options_.mistakes.host_slowdown);
  if (writer_) front_end_.show_start(record_, first_step, start_.steps);
  defer_signals(true);  // to the end of the program, as files are being written until then
  return true;
}

void TrainingRun::open_folder() {
  const IfTaken if_taken = options_.resume      ? IfTaken::resume
                           : options_.overwrite ? IfTaken::overwrite
                                                : IfTaken::refuse;
  world_.agree([&] {
    if (world_.is_root()) writer_ = std::make_unique<FolderWriter>(options_.out, if_taken);
  });
}

void TrainingRun::find_start() {
  if (options_.early_stopping.on() && !data_.valid) {
    throw SharedFailure(fmt::format("{} needs data to validate on; give {} or {}", setting::kPatience, setting::kValid,
                                    setting::kHoldout),
                        kExitBadInput);
  }
  require_same_fingerprint(world_, fmt::format("{} or {}", setting::kTrain, setting::kValid), data_.fingerprint);
  std::vector<std::string> notes;
  const Index steps =
      planned_steps(options_, training_, data_.train->steps_per_epoch(), platform_.device().info().kind, notes);
  if (options_.resume) {
    open_folder();
    const RunFolder* folder = writer_ ? &writer_->folder() : nullptr;
    if (auto resumed = start_from_folder(world_, folder, options_, front_end_, model_, data_, steps)) {
      start_ = std::move(*resumed);
      return;
    }
  }
  start_ = start_afresh(world_, options_, model_, data_, steps);
  start_.notes.insert(start_.notes.begin(), notes.begin(), notes.end());
}

void TrainingRun::prepare_stepper() {
  next_step_ = start_.state.position.step + 1;
  std::exception_ptr shortage;  // this rank explains it alone
  world_.agree([&] {
    plan_ = plan_steps(options_, platform_, *data_.train, start_.steps);
    plan_.loading.first_step = start_.state.position.step;
    if (world_.size() > 1) plan_.transport = &watched_.emplace(*plan_.transport, platform_.device(), world_.watchdog());
    if (platform_.sharing().take_turns()) watched_->record_host_waits_in(platform_.spans());
    try {
      stepper_ = training_.make_stepper(plan_);
    } catch (const OutOfMemory&) {
      shortage = std::current_exception();
      return;
    }
    if (next_step_ > 1) restore(start_.state, stepper_->optimizer(), platform_.compute());
  });
  try {
    if (shortage) std::rethrow_exception(shortage);
  } catch (const OutOfMemory&) {
    explain_failure();
  }
  if (watched_) watched_->expect(stepper_->buckets().size());
  if (next_step_ > 1) restore_exchange(world_, start_.state.exchange, stepper_->exchange().state, platform_.compute());
  start_.state = {.position = start_.state.position, .best_weights = std::move(start_.state.best_weights)};
}

void TrainingRun::describe_setup() {
  std::error_code gone;
  const DeviceInfo& device = platform_.device().info();
  record_.setup = {.version = kVersion,
                   .program = program_invocation_short_name,
                   .arguments = front_end_.arguments(),
                   .directory = std::filesystem::current_path(gone).string(),
                   .device = name_of(device.kind),
                   .device_name = device.name,
                   .ranks = plan_.loading.ranks,
                   .precision = name_of(platform_.precision()),
                   .kernel = training_.kernel,
                   .comm = platform_.transport() != nullptr ? platform_.transport()->name() : "none",
                   .gpu_parts = platform_.sharing().parts,
                   .buckets = std::ssize(stepper_->buckets()),
                   .parameters = model_.parameters().count()};
  if (!model_.lstm_kernels().empty()) {
    const LstmChoice& lstm = model_.lstm_kernels().back().choice;
    record_.setup.cell = name_of(model_.lstm_kernels().back().cell);
    record_.setup.lstm_kernel = name_of(lstm.variant);
    if (!lstm.why_not_faster.empty()) record_.setup.lstm_kernel_reason = lstm.why_not_faster;
  }
  std::vector<std::string>& notes = record_.diagnosis.notes;
  for (const auto& more : {platform_.notes(), data_.notes, training_.notes, start_.notes}) {
    notes.insert(notes.end(), more.begin(), more.end());
  }
  if (options_.trainer.exchange.kind == ExchangeKind::powersgd && options_.trainer.gradient_type != DType::f32) {
    notes.push_back(fmt::format("PowerSGD's factors travel in fp32, so {} has no effect.", setting::kGradPrecision));
  }
}

void TrainingRun::defer_signals(bool deferred) const {
  if (world_.watchdog() != nullptr) world_.watchdog()->signals().defer(deferred);
}

LoopOptions TrainingRun::loop_options() {
  return {start_.steps,
          options_.micro_batches,
          options_.early_stopping,
          options_.checkpoint_every,
          start_.state.position,
          std::move(start_.state.best_weights)};
}

LoopObserver TrainingRun::observer() {
  LoopObserver observer;
  observer.on_queue = [this](Index step) {
    next_step_ = step;
    if (watched_) watched_->begin_step(step);
  };
  observer.wants_to_stop = [this] {
    return front_end_.output_failed() || (writer_ && writer_->has_failed()) ||
           (world_.watchdog() != nullptr && world_.watchdog()->signals().stop_requested());
  };
  observer.on_last_step = [this] {
    if (writer_) front_end_.end_progress();
    if (world_.size() > 1) wait_for_files();
  };
  observer.on_lap = [this](RunPart part) { clock_.lap(part); };
  if (!platform_.rehearsal()) observer.on_checkpoint = std::bind_front(&TrainingRun::save_checkpoint, this);
  if (!writer_) return observer;
  observer.on_validation = [this](Index step, const Validation& validation) {
    front_end_.show_epoch(writer_->folder().log_epoch(step, validation));
  };
  observer.on_step = [this](const StepReport& report) {
    const OptimizerOptions& optimizer = plan_.options.optimizer;
    const bool rate_changes = optimizer.schedule.kind != ScheduleKind::constant || optimizer.schedule.warmup_steps > 0;
    writer_->folder().log(report, rate_changes ? std::optional(optimizer.learning_rate_at(report.step)) : std::nullopt);
    front_end_.show_step(report);
  };
  return observer;
}

// A GPU's first steps leave the host's other cores idle, which a CPU's do not.
void TrainingRun::start_making_room() {
  const bool on_gpu = platform_.device().info().kind == DeviceKind::cuda;
  if (!writer_ || !on_gpu || options_.checkpoint_every == 0 || platform_.rehearsal()) return;
  const int rows = stepper_->exchange().shards.empty() ? plan_.options.optimizer.state_rows() : 0;
  room_ = std::async(std::launch::async, room_for_checkpoint, model_.parameters().named(), rows);
}

// Communicates, and throws the writer's failure on every rank. A rank that fails ends the job at once, whatever rank 0
// is writing. So a job of several ranks goes on from its last checkpoint, and from its model, only once that is safe.
void TrainingRun::wait_for_files() {
  world_.agree([&] {
    if (writer_) writer_->wait();
  });
}

void TrainingRun::save_checkpoint(const RunPosition& position, std::span<const float> best_weights) {
  wait_for_files();  // so that the host holds one snapshot at a time
  Checkpoint checkpoint = capture(world_, position, best_weights, model_.parameters(), *stepper_, platform_.compute(),
                                  room_.valid() ? room_.get() : Checkpoint());
  if (!writer_) return;
  checkpoint.settings = front_end_.settings();
  checkpoint.data_rules = options_.data.train ? options_.data.rules_version : 1;
  checkpoint.planned_steps = start_.steps;
  writer_->save_checkpoint(std::move(checkpoint));
}

void TrainingRun::call_after_training() {
  if (!training_.after_training) return;
  wait_for_files();
  clock_.lap(RunPart::saving);
  training_.after_training(writer_ ? writer_->folder().path() : "");
  clock_.lap(RunPart::validation);
}

// Both explanations run steps of their own, so the stepper that failed must make room.
void TrainingRun::explain_failure() {
  world_.or_abort([&] {
    if (writer_) {
      front_end_.end_progress();
      writer_->wait_quietly();
    }
    defer_signals(false);
    try {
      throw;
    } catch (const NotFinite& failure) {
      world_.announce(fmt::format("the search for the bad samples of step {}", failure.step));
      stepper_.reset();
      const std::string blame = blame_samples(platform_, model_, plan_, failure.step);
      const std::string saved = writer_ ? writer_->last_checkpoint_note() : "";
      throw SharedFailure(fmt::format("{}. {}{}", failure.what(), blame, saved), kExitFailure);
    } catch (const OutOfMemory& error) {
      if (error.allocator_name != name_of(platform_.device().info().kind)) {
        throw std::runtime_error(
            fmt::format("{} by batches on their way to the device; lower {}", error.shortfall, setting::kBatch));
      }
      const std::string shortage = describe_shortage(error, model_.parameters(), plan_);
      if (Watchdog* watchdog = world_.watchdog()) {
        watchdog->fail_soon(fmt::format("{}. Raise {}, which gives the same result", shortage, setting::kAccumulate));
      }
      platform_.exchange().synchronize();
      stepper_.reset();
      throw std::runtime_error(
          fmt::format("{}. {}", shortage, find_what_fits(platform_, training_.make_stepper, plan_, next_step_ - 1)));
    }
  });
}

// A run that was stopped does not replace a finished one.
std::unique_ptr<RunEnding> TrainingRun::conclude(const TrainingResult& result) {
  const bool replaces = writer_ && (result.finished || !writer_->folder().keeps_a_finished_run());
  world_.agree([&] {
    if (!replaces) return;
    const ParameterStore& parameters = model_.parameters();
    writer_->save_model(
        platform_.rehearsal() ? Tensors() : download_by_name(parameters.weights(), parameters, platform_.compute()));
  });
  if (world_.size() > 1) wait_for_files();
  clock_.lap(RunPart::saving);
  if (result.finished) call_after_training();

  world_.or_abort([&] { measure(result); });
  clock_.lap(RunPart::measuring);
  if (!writer_) return nullptr;
  return std::make_unique<RunEnding>(std::move(writer_), std::move(record_), replaces, clock_, front_end_);
}

// This may replay a few steps, which leaves the weights as they are.
void TrainingRun::measure(const TrainingResult& result) {
  const std::string exchange = stepper_->exchange().name;
  gather_measurements(platform_, *profiler_, std::move(stepper_),
                      {plan_, training_.make_stepper, training_.make_faster_stepper, options_.profile}, record_);
  slow_host_.reset();
  if (!writer_) return;
  clock_.set_warmup_ms(profiler_->warmup_ms(result.step_ms.mean));
  record_.result = result;
  record_.epochs = writer_->folder().epochs();
  record_.profile.batch = options_.data.batch;
  record_.profile.exchange = describe_exchange(exchange, options_.trainer, model_.parameters(), platform_.transport());
  record_.profile.data_samples = count_samples(*data_.train, options_.data.batch);
  record_.profile.faster_kernel = training_.faster_kernel;
}

}  // namespace lockstep
