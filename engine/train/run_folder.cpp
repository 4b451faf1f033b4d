#include "engine/train/run_folder.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <cerrno>
#include <ctime>

namespace lockstep {
namespace {

namespace fs = std::filesystem;
constexpr const char* kSummaryName = "summary.json";
constexpr const char* kMetricsName = "metrics.jsonl";

// Creating the folder is what claims its name, so two runs started in the same second get one each.
fs::path create_new_folder() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  if (localtime_r(&now, &local) == nullptr) throw std::runtime_error("cannot read the local time");
  const std::string name = fmt::format("runs/{:%Y%m%d-%H%M%S}", local);
  fs::create_directories("runs");
  fs::path path = name;
  for (int attempt = 2; !fs::create_directory(path); ++attempt) path = fmt::format("{}-{}", name, attempt);
  return path;
}

}  // namespace

RunFolder::RunFolder(const std::optional<fs::path>& wanted, bool overwrite) {
  try {
    path_ = wanted ? *wanted : create_new_folder();
    fs::create_directories(path_);
    lock_.reset(opendir(path_.c_str()));
    if (!lock_) throw std::system_error(errno, std::generic_category());
    // Some network file systems have no locks, and that is no reason to refuse them.
    if (flock(dirfd(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw InputError(fmt::format("another run is writing to {}; choose another --out", path_.string()));
    }
    const bool taken = fs::exists(path_ / kSummaryName) || fs::exists(model_path());
    if (taken && !overwrite) {
      throw InputError(
          fmt::format("{} already holds a run; choose another --out, or pass --overwrite", path_.string()));
    }
    metrics_path_ = path_ / (std::string(kMetricsName) + (taken ? ".partial" : ""));
    metrics_.emplace(metrics_path_);
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("cannot write to the folder {}: {}; choose another with --out",
                                 wanted.value_or("runs").string(), error.code().message()));
  }
}

void RunFolder::log(const StepReport& report) {
  metrics_->write(fmt::format("{{\"step\": {}, \"loss\": {}, \"tokens\": {}, \"ms\": {:.4f}}}\n", report.step,
                              static_cast<float>(report.loss), report.tokens, report.ms));
  constexpr double kMsBetweenFlushes = 1000;  // often enough to follow with tail -f
  if (ms_between(flushed_, Clock::now()) < kMsBetweenFlushes) return;
  metrics_->flush();
  flushed_ = Clock::now();
}

void RunFolder::finish(const std::string& summary, const std::function<void()>& write_others) {
  metrics_->close();
  fs::rename(metrics_path_, path_ / kMetricsName);
  write_others();
  write_file_atomically(path_ / kSummaryName, summary);
}

}  // namespace lockstep
