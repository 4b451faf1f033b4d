#pragma once

#include <dirent.h>

#include <optional>

#include "engine/io/files.hpp"
#include "engine/train/loop.hpp"

namespace lockstep {

// The folder that a run writes to. Only rank 0 has one.
class RunFolder {
 public:
  // By default a new folder under runs/. One that cannot be written, that another run is using, or that holds a
  // finished run and may not be overwritten, is an InputError. A finished run's files stay whole until this run
  // finishes.
  RunFolder(const std::optional<std::filesystem::path>& wanted, bool overwrite);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path model_path() const { return path_ / "model.safetensors"; }

  void log(const StepReport& report);
  // The summary is written last, so a folder that has one is complete. `write_others` can read the whole metrics.
  void finish(const std::string& summary, const std::function<void()>& write_others);

 private:
  std::filesystem::path path_;
  Handle<DIR*, closedir> lock_;
  std::filesystem::path metrics_path_;
  std::optional<OutputFile> metrics_;
  Clock::time_point flushed_;
};

}  // namespace lockstep
