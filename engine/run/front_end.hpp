#pragma once

#include "engine/record/run_record.hpp"
#include "engine/run/checkpoint.hpp"
#include "engine/run/run_folder.hpp"

namespace lockstep {

// The program around a run. It knows how the settings are spelt, and it shows what happens.
class FrontEnd : public Immovable {
 public:
  virtual const Spelling& spelling() const = 0;  // it outlives this object
  virtual std::vector<std::string> arguments() const = 0;
  // The text of a file from which the run can be repeated.
  virtual std::string config(const RunSetup& setup, Index first_step, Index steps) const = 0;
  // What a checkpoint stores of the settings, and a sentence on how stored ones differ. It is empty if they do not.
  virtual Settings settings() const = 0;
  virtual std::string changes_since(const Settings& stored) const = 0;
  // If the output has failed, the run stops as it does on a signal, so that the work is saved.
  virtual bool output_failed() const = 0;

  // Only rank 0 calls these. At the start the record has the setup and the notes.
  virtual void show_start(const RunRecord& run, Index first_step, Index steps) = 0;
  virtual void show_step(const StepReport& report) = 0;
  virtual void show_epoch(const EpochResult& epoch) = 0;
  virtual void end_progress() = 0;
  // The end is shown when the model, the data and this object are gone, so the function must not refer to them.
  using ShowEnd = std::function<void(const RunRecord& run, const RunFolder& folder)>;
  virtual ShowEnd prepare_end() const = 0;
  virtual void show_already_finished(const RunFolder& folder, const std::vector<std::string>& notes) = 0;
};

}  // namespace lockstep
