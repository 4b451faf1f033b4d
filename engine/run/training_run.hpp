#pragma once

#include "comm/exchange/watched_transport.hpp"
#include "engine/faults/slow_host.hpp"
#include "engine/run/loop.hpp"
#include "engine/run/run_ending.hpp"
#include "engine/run/run_start.hpp"

namespace lockstep {

// All that surrounds the steps of a run: its first weights or checkpoint, its folder, and its record. Every rank takes
// the stages together. Rank 0 alone has the folder. The arguments must outlive it.
class TrainingRun : public Immovable {
 public:
  TrainingRun(Platform& platform, Model& model, SequenceData& data, const TrainingOptions& options,
              const ModelTraining& training, FrontEnd& front_end)
      : platform_(platform),
        model_(model),
        data_(data),
        options_(options),
        training_(training),
        front_end_(front_end) {}

 private:
  friend std::unique_ptr<RunEnding> train(TrainingRun& run);

  // Returns false if the run had already finished.
  bool begin();
  LoopOptions loop_options();
  LoopObserver observer();
  // Called while an exception is being handled. It throws one that says more.
  void explain_failure();
  std::unique_ptr<RunEnding> conclude(const TrainingResult& result);

  void open_folder();
  void find_start();
  void prepare_stepper();
  void describe_setup();
  void defer_signals(bool deferred) const;
  void start_making_room();
  void wait_for_files();
  void save_checkpoint(const RunPosition& position, std::span<const float> best_weights);
  void call_after_training();
  void measure(const TrainingResult& result);

  Platform& platform_;
  const World& world_ = platform_.world();
  Model& model_;
  SequenceData& data_;
  const TrainingOptions& options_;
  const ModelTraining& training_;
  FrontEnd& front_end_;
  RunClock clock_{platform_};
  std::unique_ptr<FolderWriter> writer_;
  std::future<Checkpoint> room_;  // for the first checkpoint
  RunStart start_;
  std::optional<WatchedTransport> watched_;
  StepperPlan plan_;
  std::unique_ptr<Stepper> stepper_;
  std::optional<Profiler> profiler_;
  std::optional<SlowHost> slow_host_;
  RunRecord record_;
  Index next_step_ = 1;
};

// Carries the run out, but for its ending, which rank 0 gets unless the run had already finished. It is defined beside
// the loop, in loop.cpp.
[[nodiscard]] std::unique_ptr<RunEnding> train(TrainingRun& run);

// This rank's plan for the steps up to `steps`, with its mistakes and its part in a rehearsal.
StepperPlan plan_steps(const TrainingOptions& options, Platform& platform, SampleSource& source, Index steps);

}  // namespace lockstep
