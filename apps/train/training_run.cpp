#include "apps/train/training_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "apps/cli/progress.hpp"
#include "apps/cli/run_lines.hpp"
#include "apps/cli/settings.hpp"
#include "apps/train/run_diagnosis.hpp"
#include "apps/train/run_start.hpp"
#include "comm/transport/watched_transport.hpp"
#include "engine/run/model_file.hpp"
#include "engine/train/divergence.hpp"
#include "engine/train/memory_advice.hpp"
#include "engine/train/trainer.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

Index planned_steps(const TrainingOptions& options, const ModelIntroduction& model, Index steps_per_epoch,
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

// Every rank takes these stages together. Rank 0 alone has the folder, and prints.
class TrainingRun {
 public:
  TrainingRun(Platform& platform, Model& model, SequenceData& data, const TrainingOptions& options,
              const ModelIntroduction& introduction, const Arguments& arguments)
      : platform_(platform),
        world_(platform.world()),
        model_(model),
        data_(data),
        options_(options),
        introduction_(introduction),
        arguments_(arguments),
        settings_(result_settings(arguments, options, model, data)),
        make_stepper_(introduction.make_stepper) {
    if (make_stepper_) return;
    make_stepper_ = [&platform, &model](const StepperPlan& plan) {
      return std::make_unique<Trainer>(platform, model, plan);
    };
  }

  void run() {
    find_start();
    if (start_.already_finished) return repeat_finished_run();
    world_.or_abort([&] { explaining_failures([&] { prepare_stepper(); }); });
    begin_folder();
    const RunDescription description = describe();
    RunDiagnosis diagnosis(options_.diagnosis, platform_, model_, plan_);
    TrainingResult result;
    world_.or_abort([&] {
      say(opening_lines(description, introduction_, data_, options_, start_.state.position.step, start_.steps));
      explaining_failures([&] { result = train(diagnosis.profiler()); });
    });
    conclude(diagnosis, description, result);
  }

 private:
  // Output that fails stops the run as a signal does, so that the work is saved first.
  void print(const std::string& text) {
    if (!output_error_) output_error_ = try_to_print(text);
  }

  void say(const std::string& text) {
    if (world_.is_root() && !options_.json && !text.empty()) print(text);
  }

  void open_folder() {
    const IfTaken if_taken = options_.resume      ? IfTaken::resume
                             : options_.overwrite ? IfTaken::overwrite
                                                  : IfTaken::refuse;
    world_.agree([&] {
      if (world_.is_root()) folder_.emplace(options_.out, if_taken);
    });
  }

  void find_start() {
    if (options_.early_stopping.on() && !data_.valid) {
      throw SharedFailure(fmt::format("{} needs data to validate on; give {} or {}", setting::kPatience,
                                      setting::kValid, setting::kHoldout),
                          kExitBadInput);
    }
    require_same_fingerprint(world_, fmt::format("{} or {}", setting::kTrain, setting::kValid), data_.fingerprint);
    std::vector<std::string> notes;
    const Index steps =
        planned_steps(options_, introduction_, data_.train->steps_per_epoch(), platform_.device().info().kind, notes);
    if (options_.resume) {
      open_folder();
      auto resumed =
          start_from_folder(world_, folder_ ? &*folder_ : nullptr, options_, settings_, model_, data_, steps);
      if (resumed) {
        start_ = std::move(*resumed);
        return;
      }
    }
    start_ = start_afresh(world_, options_, model_, data_, steps);
    start_.notes.insert(start_.notes.begin(), notes.begin(), notes.end());
  }

  void repeat_finished_run() {
    if (!start_.state.weights.empty()) {
      model_.parameters().upload(start_.state.weights, platform_.compute());
      introduction_.after_training();
    }
    if (!folder_) return;
    print_now(options_.json ? folder_->finished_run().value_or(FinishedRun()).summary
                            : fmt::format("The run in {} has already finished, at step {}.\n", folder_->name().string(),
                                          start_.steps));
    for (const std::string& note : start_.notes) print_error(note);
  }

  void prepare_stepper() {
    next_step_ = start_.state.position.step + 1;
    if (world_.size() > 1) watched_.emplace(*platform_.transport(), platform_.device(), world_.watchdog());
    plan_ = {data_.train.get(), watched_ ? &*watched_ : platform_.transport(),
             platform_.loader_plan(start_.steps, options_.micro_batches), options_.trainer};
    plan_.loading.first_step = start_.state.position.step;
    plan_.options.optimizer.schedule.total_steps = start_.steps;
    std::exception_ptr shortage;  // this rank explains it alone
    world_.agree([&] {
      model_.parameters().upload(start_.state.weights, platform_.compute());
      apply_diagnosis_options(options_.diagnosis, platform_, plan_);
      try {
        stepper_ = make_stepper_(plan_);
      } catch (const OutOfMemory&) {
        shortage = std::current_exception();
        return;
      }
      if (plan_.loading.first_step > 0)
        restore(start_.state, model_.parameters(), stepper_->optimizer(), platform_.compute());
    });
    if (shortage) std::rethrow_exception(shortage);
    if (watched_) watched_->expect(stepper_->buckets());
    start_.state = {.position = start_.state.position, .best_weights = std::move(start_.state.best_weights)};
  }

  // This comes last, so that a run with bad settings leaves no folder.
  void begin_folder() {
    if (!options_.resume) open_folder();
    saved_step_ = start_.state.position.step;
    world_.agree([&] {
      const Index lost = folder_ ? folder_->begin(saved_step_) : 0;
      if (lost > 0)
        start_.notes.push_back(fmt::format("metrics.jsonl lacks {} of the steps before the checkpoint.", lost));
    });
  }

  RunDescription describe() const {
    std::vector<std::string> notes = platform_.notes();
    for (const auto& more : {data_.notes, introduction_.notes, start_.notes})
      notes.insert(notes.end(), more.begin(), more.end());
    return {.arguments = arguments_,
            .device = platform_.device().info(),
            .ranks = plan_.loading.ranks,
            .batch = options_.data.batch,
            .precision = platform_.precision(),
            .comm = platform_.transport() != nullptr ? platform_.transport()->name() : "none",
            .buckets = stepper_->buckets().size(),
            .parameters = model_.parameters().count(),
            .lstm = introduction_.lstm,
            .kernel = introduction_.kernel,
            .notes = notes,
            .faster_kernel = introduction_.faster_kernel};
  }

  TrainingResult train(Profiler& profiler) {
    Progress progress(start_.steps, data_.train->steps_per_epoch(), output_is_terminal());
    const OptimizerOptions& optimizer = plan_.options.optimizer;
    const bool rate_changes = optimizer.schedule.kind != ScheduleKind::constant || optimizer.schedule.warmup_steps > 0;
    StopSignals* const signals = world_.watchdog() != nullptr ? &world_.watchdog()->signals() : nullptr;
    const auto defer_signals = [&](bool deferred) {
      if (signals != nullptr) signals->defer(deferred);
    };
    LoopObserver observer{
        .on_step =
            [&](const StepReport& report) {
              if (!folder_) return;
              folder_->log(report,
                           rate_changes ? std::optional(optimizer.learning_rate_at(report.step)) : std::nullopt);
              if (!options_.json) say(progress.on_step(report));
            },
        .on_validation = [&](Index step,
                             const Validation& validation) { say(progress.on_validation(step, validation)); },
        .on_queue =
            [&](Index step) {
              next_step_ = step;
              if (watched_) watched_->begin_step(step);
            },
        .wants_to_stop = [&] { return output_error_ || (signals != nullptr && signals->stop_requested()); },
        .on_last_step =
            [&] {
              defer_signals(false);
              say(progress.close());
            }};
    if (!platform_.rehearsal()) {
      observer.on_checkpoint = [&](const RunPosition& position, std::span<const float> best) {
        save_checkpoint(position, best);
      };
    }

    defer_signals(true);
    try {
      return run_training(platform_, model_, *stepper_, profiler, data_,
                          {start_.steps, options_.micro_batches, options_.early_stopping, options_.checkpoint_every,
                           start_.state.position, std::move(start_.state.best_weights)},
                          observer);
    } catch (const std::exception&) {
      observer.on_last_step();
      throw;
    }
  }

  // Communicates. Rank 0 writes to the folder. If that has been removed, `rescue` gets a new folder for the weights.
  void write_to_folder(const std::function<void()>& write, const std::function<void(const fs::path&)>& rescue) {
    world_.agree([&] {
      if (!folder_) return;
      try {
        folder_->use(write);
      } catch (const std::runtime_error&) {
        if (!folder_->was_removed()) throw;
        const std::string saved = platform_.rehearsal() ? "" : rescue_weights(rescue);
        throw std::runtime_error(
            fmt::format("the folder {} was removed during the run{}", folder_->name().string(), saved));
      }
    });
  }

  static std::string rescue_weights(const std::function<void(const fs::path&)>& save_in) try {
    const fs::path other = create_new_folder("rescued-");
    save_in(other);
    return fmt::format("; the weights were saved in {} instead", other.string());
  } catch (const std::runtime_error& error) {
    return fmt::format(", and the weights could not be saved under runs/ either: {}", error.what());
  }

  void save_checkpoint(const RunPosition& position, std::span<const float> best_weights) {
    const auto save_to = [&](const fs::path& path) {
      Checkpoint checkpoint =
          capture(position, best_weights, model_.parameters(), stepper_->optimizer(), platform_.compute());
      checkpoint.settings = settings_;
      checkpoint.planned_steps = start_.steps;
      write_checkpoint(path, std::move(checkpoint));
    };
    write_to_folder(
        [&] {
          try {
            save_to(folder_->prepare_checkpoint());
          } catch (const std::runtime_error& error) {
            throw std::runtime_error(
                fmt::format("no checkpoint of step {}: {}{}", position.step, error.what(), last_checkpoint_note()));
          }
        },
        [&](const fs::path& other) {
          save_to(other / kCheckpointName);
          save_model_in(other);
        });
    saved_step_ = position.step;
  }

  void save_model_in(const fs::path& folder) { save_model(folder / kModelName, model_, data_, platform_.compute()); }

  std::string last_checkpoint_note() const {
    const auto path = folder_ && saved_step_ > 0 ? folder_->latest_checkpoint() : std::nullopt;
    if (!path) return "";
    return fmt::format(". The checkpoint of step {} stands, in {}", saved_step_,
                       (folder_->name() / path->filename()).string());
  }

  // Both explanations run steps of their own, so the stepper that failed must make room.
  void explaining_failures(const std::function<void()>& work) {
    try {
      work();
    } catch (const NotFinite& failure) {
      world_.announce(fmt::format("the search for the bad samples of step {}", failure.step));
      stepper_.reset();
      const std::string blame = blame_samples(platform_, model_, plan_, failure.step);
      throw SharedFailure(fmt::format("{}. {}{}", failure.what(), blame, last_checkpoint_note()), kExitFailure);
    } catch (const OutOfMemory& error) {
      if (error.allocator_name != name_of(platform_.device().info().kind)) {
        throw std::runtime_error(
            fmt::format("{} by batches on their way to the device; lower {}", error.shortfall, setting::kBatch));
      }
      const std::string shortage = describe_shortage(error, model_.parameters(), plan_);
      if (world_.watchdog() != nullptr)
        world_.watchdog()->fail_soon(
            fmt::format("{}. Raise {}, which gives the same result", shortage, setting::kAccumulate));
      platform_.exchange().synchronize();
      stepper_.reset();
      throw std::runtime_error(
          fmt::format("{}. {}", shortage, find_what_fits(platform_, make_stepper_, plan_, next_step_ - 1)));
    }
  }

  // A run that was stopped does not replace a finished one.
  void conclude(RunDiagnosis& diagnosis, const RunDescription& description, const TrainingResult& result) {
    const bool replaces = folder_ && (result.finished || !folder_->keeps_a_finished_run());
    const auto rescue = [&](const fs::path& other) { save_model_in(other); };
    write_to_folder(
        [&] {
          if (!replaces) return;
          folder_->take_over();
          if (platform_.rehearsal()) {
            fs::remove(folder_->path() / kModelName);
          } else {
            save_model_in(folder_->path());
          }
        },
        rescue);
    if (result.finished) introduction_.after_training();
    world_.or_abort([&] { diagnosis.conclude(std::move(stepper_), make_stepper_, description, result); });
    write_to_folder(
        [&] {
          if (!replaces) return;
          diagnosis.write_trace_and_report(folder_->path());
          folder_->write_summary(diagnosis.summary());
        },
        rescue);
    world_.agree([&] {
      if (!folder_) return;
      const std::string ending =
          ending_lines(result, options_, data_.train->steps_per_epoch(), folder_->name(), !output_error_);
      const std::string saved = fmt::format("{}Saved in {}", ending, folder_->name().string());
      print(options_.json ? diagnosis.summary() : fmt::format("{}\n{}\n", diagnosis.closing_text(), saved));
      if (!output_error_) return;
      // A closed pipe or terminal is a way to stop a run. Any other lost output, as on a full disk, is a failure.
      const std::string message =
          fmt::format("cannot write to the standard output: {}. {}", output_error_.message(), saved);
      if (output_error_ != std::errc::broken_pipe && output_error_ != std::errc::io_error)
        throw std::runtime_error(message);
      print_error(message);
    });
  }

  Platform& platform_;
  const World& world_;
  Model& model_;
  SequenceData& data_;
  const TrainingOptions& options_;
  const ModelIntroduction& introduction_;
  const Arguments& arguments_;
  Settings settings_;
  StepperFactory make_stepper_;
  std::optional<RunFolder> folder_;
  RunStart start_;
  std::optional<WatchedTransport> watched_;
  StepperPlan plan_;
  std::unique_ptr<Stepper> stepper_;
  Index next_step_ = 1;
  Index saved_step_ = 0;
  std::error_code output_error_;
};

}  // namespace

void train_and_report(Platform& platform, Model& model, SequenceData& data, const TrainingOptions& options,
                      const ModelIntroduction& introduction, const Arguments& arguments) {
  TrainingRun(platform, model, data, options, introduction, arguments).run();
}

}  // namespace lockstep
