// Writes a run's files on a thread of its own, so that neither the steps nor the closing of the device wait for the
// disk.
#pragma once

#include <atomic>

#include "engine/run/checkpoint.hpp"
#include "engine/run/run_folder.hpp"
#include "kernels/runtime/first_failure.hpp"
#include "kernels/runtime/worker_thread.hpp"

namespace lockstep {

// Files are written one by one, in the order they were given. After a failure nothing more is written, and wait()
// throws it. If the folder has been removed, the latest weights are first saved in a new one. The destructor waits too.
class FolderWriter : public Immovable {
 public:
  FolderWriter(const std::optional<std::filesystem::path>& wanted, IfTaken if_taken) : folder_(wanted, if_taken) {}

  // Until wait() has returned, other threads may only use its logs, and ask for its name and whether it keeps a
  // finished run.
  RunFolder& folder() { return folder_; }
  // As RunFolder::begin. `model` is the model's file without its weights.
  Index begin(Index step, Index steps_per_epoch, TensorFile model);

  void save_checkpoint(Checkpoint checkpoint);
  // Makes the folder this run's. A run that gives no weights leaves it without a model.
  void save_model(Tensors weights);
  // For any other file. What `write` refers to must last until wait() has returned.
  void save(std::function<void(const RunFolder&)> write);

  bool has_failed() const { return failed_; }
  // Only this one leaves a failure unreported, for a run that has another to report.
  void wait_quietly();
  void wait();
  // Both are for after a wait. The note ends a message, and says which checkpoint stands, if any does.
  std::string last_checkpoint_note() const;
  double busy_ms() const { return busy_ms_; }

 private:
  void queue(std::function<void()> task);
  void use_folder(const std::function<void()>& write, TensorFile* checkpoint = nullptr);
  std::string rescue(TensorFile* checkpoint);

  RunFolder folder_;
  TensorFile model_;
  bool has_weights_ = false;
  Index saved_step_ = 0;
  double busy_ms_ = 0;
  FirstFailure failure_;
  std::atomic<bool> failed_ = false;
  WorkerThread thread_;  // last, so that it ends before the rest goes
};

}  // namespace lockstep
