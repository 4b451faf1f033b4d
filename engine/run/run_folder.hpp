#pragma once

#include <dirent.h>

#include <functional>
#include <optional>

#include "engine/io/files.hpp"
#include "engine/run/epoch_log.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {

constexpr const char* kModelName = "model.safetensors";
constexpr const char* kCheckpointName = "checkpoint.safetensors";

// The folder is made under runs/, and is named by `prefix` and the time.
std::filesystem::path create_new_folder(const std::string& prefix = "");
InputError unwritable_folder(const std::filesystem::path& path, const std::system_error& error);

// The folder's latest checkpoint, and the model's file of a path that is a run's folder or that file itself.
std::optional<std::filesystem::path> latest_checkpoint_in(const std::filesystem::path& folder);
std::filesystem::path model_file_in(const std::filesystem::path& run);

// What to do about a run that is in the folder already.
enum class IfTaken { refuse, overwrite, resume };

struct FinishedRun {
  std::string summary;  // the file's text
  Index steps = 0;
  bool stopped_early = false;
};

// The folder that a run writes to. Only rank 0 has one. Whenever the program is killed, the run can resume from what it
// leaves. A run that replaces or extends a finished one writes beside that one's files until it has finished itself.
//
// The folder is held open and its files are reached through /proc/self/fd, so a run never writes to another folder
// that has since taken the name.
class RunFolder {
 public:
  // The default is a new folder under runs/. It is an InputError if the folder cannot be written, is in use, or holds a
  // run that `if_taken` refuses. Nothing in it changes until begin().
  RunFolder(const std::optional<std::filesystem::path>& wanted, IfTaken if_taken);

  // Where the folder is now. This is for messages only.
  std::filesystem::path name() const;
  bool was_removed() const;
  // Runs `work`, and puts name() in the place of path() in the message of any error.
  void use(const std::function<void()>& work) const;

  // These paths lead into the folder wherever it is, but mean nothing to another process.
  const std::filesystem::path& path() const { return path_; }
  std::optional<std::filesystem::path> latest_checkpoint() const { return latest_checkpoint_in(path_); }
  // There is none if another run has since left a checkpoint.
  std::optional<FinishedRun> finished_run() const;

  // Prepares for the steps after `step`; 0 starts a new run. Returns how many earlier steps the metrics lack.
  // `steps_per_epoch` is 0 for a run without validation.
  Index begin(Index step, Index steps_per_epoch);
  void log(const StepReport& report, std::optional<float> learning_rate);
  EpochResult log_epoch(Index step, const Validation& validation);
  std::vector<EpochResult> epochs() const { return epoch_log_ ? epoch_log_->epochs() : std::vector<EpochResult>(); }
  // A config.toml that no run wrote is somebody's own. It stays, and this one gets another name.
  void write_config(const std::string& text) const;
  // Puts the metrics on the disk, so that they never lag a checkpoint, and returns where the checkpoint goes.
  std::filesystem::path prepare_checkpoint();

  bool keeps_a_finished_run() const { return beside_; }
  // Makes this run's logs, flags and checkpoint the folder's own. Then come the model, the other files and the summary.
  void take_over();
  // The summary must be written last, so that a folder that has one is complete.
  void write_summary(const std::string& summary) const;

 private:
  void refuse_if_taken() const;
  std::optional<FinishedRun> read_finished_summary() const;
  void mark_unfinished() const;
  std::filesystem::path own(const char* file) const;
  const char* config_name() const;
  Index prepare_log(const char* file, Index step) const;

  std::filesystem::path opened_as_;
  std::filesystem::path path_;
  Handle<DIR*, closedir> lock_;
  bool beside_ = false;
  bool afresh_ = false;
  std::optional<OutputFile> metrics_;
  std::optional<EpochLog> epoch_log_;
  double ms_since_flush_ = 0;
};

}  // namespace lockstep
