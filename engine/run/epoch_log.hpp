#pragma once

#include "engine/io/files.hpp"
#include "engine/record/validation.hpp"

namespace lockstep {

// A run's validation by epoch, in memory and in a file with a line for each.
class EpochLog {
 public:
  // Goes on after `step`. Both files must end there, or be empty.
  EpochLog(const std::filesystem::path& file, const std::filesystem::path& metrics, Index step, Index steps_per_epoch);

  void add_step(const StepReport& report);
  // The result has all of the validation, of which the log keeps the overall scores.
  EpochResult end_epoch(Index step, const Validation& validation);
  const std::vector<EpochResult>& epochs() const { return epochs_; }
  OutputFile& file() { return file_; }

 private:
  Index steps_per_epoch_;
  std::vector<EpochResult> epochs_;
  OutputFile file_;
  // Of this epoch's steps so far.
  double loss_sum_ = 0;
  Index steps_ = 0;
};

}  // namespace lockstep
