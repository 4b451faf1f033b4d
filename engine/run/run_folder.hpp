#pragma once

#include <dirent.h>

#include <optional>

#include "engine/io/files.hpp"
#include "engine/run/loop.hpp"

namespace lockstep {

// Under runs/, named by `prefix` and the time.
std::filesystem::path create_new_folder(const std::string& prefix = "");
InputError unwritable_folder(const std::filesystem::path& path, const std::system_error& error);

// What to do about a run that is in the folder already.
enum class IfTaken { refuse, overwrite, resume };

struct FinishedRun {
  std::string summary;  // the file's text
  Index steps = 0;
  bool stopped_early = false;
};

// The folder that a run writes to. Only rank 0 has one. Whenever the program is killed, --resume can go on from what it
// leaves. A run that replaces or extends a finished one writes beside that one's files until it has finished itself.
class RunFolder {
 public:
  // By default a new folder under runs/. One that cannot be written, that another run is using, or whose run is to be
  // refused, is an InputError. Nothing in it changes until begin().
  RunFolder(const std::optional<std::filesystem::path>& wanted, IfTaken if_taken);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path model_path() const { return path_ / "model.safetensors"; }
  std::optional<std::filesystem::path> latest_checkpoint() const;
  // Nothing if another run has since left a checkpoint.
  std::optional<FinishedRun> finished_run() const;

  // The steps after `step` follow; from 0, a new run. Returns how many of the earlier ones the metrics lack.
  Index begin(Index step);
  void log(const StepReport& report, std::optional<float> learning_rate);
  // Puts the metrics on the disk, so that they never lag a checkpoint, and returns where the checkpoint goes.
  std::filesystem::path prepare_checkpoint();

  bool keeps_a_finished_run() const { return beside_; }
  // Makes this run's metrics and checkpoint the folder's own. Then come the model, the other files and the summary.
  void take_over();
  // The summary is written last, so a folder that has one is complete. `write_others` can read the whole metrics.
  void finish(const std::string& summary, const std::function<void()>& write_others) const;

 private:
  void refuse_if_taken() const;
  std::optional<FinishedRun> read_finished_summary() const;
  std::filesystem::path own(const char* name) const;

  std::filesystem::path path_;
  Handle<DIR*, closedir> lock_;
  bool beside_ = false;
  bool afresh_ = false;
  std::optional<OutputFile> metrics_;
  double ms_since_flush_ = 0;
};

}  // namespace lockstep
