#include "engine/run/run_folder.hpp"

#include <fmt/chrono.h>
#include <fmt/compile.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <cerrno>
#include <cmath>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "engine/io/json.hpp"
#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
constexpr const char* kSummaryName = "summary.json";
constexpr const char* kMetricsName = "metrics.jsonl";
constexpr const char* kConfigName = "config.toml";
constexpr std::string_view kConfigOpening = "# The flags of this run, as Lockstep saved them.";

// A killed run holds its folder until the driver has let go of it, and the ranks of a killed mpirun live on a little.
constexpr auto kTimeToExit = 5s;

// Some network file systems have no locks, and that is no reason to refuse them.
bool take_lock(DIR* folder, std::chrono::seconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  while (flock(dirfd(folder), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(20ms);
  }
  return true;
}

fs::path beside(const fs::path& path) { return path.string() + ".next"; }

// Drops the lines of later steps, which will be run again, and any line that a kill cut short. Returns those it kept.
Index cut_log_after(const fs::path& path, Index last_step) {
  constexpr std::string_view kOpening = "{\"step\":";
  std::ifstream file(path);
  if (!file) return 0;
  Index lines = 0;
  std::uintmax_t bytes = 0;
  for (std::string line; std::getline(file, line) && !file.eof(); ++lines, bytes += line.size() + 1) {
    if (!line.starts_with(kOpening) || std::strtoll(&line[kOpening.size()], nullptr, 10) > last_step) break;
  }
  if (file.bad()) throw std::system_error(errno, std::generic_category());
  fs::resize_file(path, bytes);
  return lines;
}

}  // namespace

// Creating the folder is what claims its name, so two runs started in the same second get one each.
fs::path create_new_folder(const std::string& prefix) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  if (localtime_r(&now, &local) == nullptr) throw std::runtime_error("cannot read the local time");
  const std::string name = fmt::format("runs/{}{:%Y%m%d-%H%M%S}", prefix, local);
  fs::create_directories("runs");
  fs::path path = name;
  for (int attempt = 2; !fs::create_directory(path); ++attempt) path = fmt::format("{}-{}", name, attempt);
  return path;
}

InputError unwritable_folder(const fs::path& path, const std::system_error& error) {
  return InputError{fmt::format("cannot write to the folder {}: {}; choose another with {}", path.string(),
                                error.code().message(), setting::kOut)};
}

std::optional<fs::path> latest_checkpoint_in(const fs::path& folder) {
  for (const fs::path& path : {beside(folder / kCheckpointName), folder / kCheckpointName}) {
    if (fs::exists(path)) return path;
  }
  return std::nullopt;
}

fs::path model_file_in(const fs::path& run) {
  std::error_code absent;
  if (!fs::is_directory(run, absent)) return run;
  if (fs::exists(run / kModelName, absent)) return run / kModelName;
  throw InputError(fmt::format("{} has no {}; give the folder of a finished run", run.string(), kModelName));
}

RunFolder::RunFolder(const std::optional<fs::path>& wanted, IfTaken if_taken) {
  try {
    opened_as_ = wanted ? *wanted : create_new_folder();
    fs::create_directories(opened_as_);
    lock_.reset(opendir(opened_as_.c_str()));
    if (!lock_) throw std::system_error(errno, std::generic_category());
    path_ = fmt::format("/proc/self/fd/{}", dirfd(lock_.get()));
    if (!take_lock(lock_.get(), if_taken == IfTaken::resume ? kTimeToExit : 0s)) {
      throw InputError(fmt::format("another run is writing to {}; choose another {}", name().string(), setting::kOut));
    }
    use([&] { beside_ = read_finished_summary().has_value(); });
    if (if_taken == IfTaken::refuse) refuse_if_taken();
    beside_ = beside_ || fs::exists(beside(path_ / kCheckpointName)) || fs::exists(beside(path_ / kMetricsName));
    if (if_taken == IfTaken::resume && fs::exists(path_ / kSummaryName) && !latest_checkpoint() && !finished_run()) {
      throw InputError(fmt::format("{} holds a summary of no finished run, and no checkpoint; pass {} to start afresh",
                                   name().string(), setting::kOverwrite));
    }
  } catch (const std::system_error& error) {
    throw unwritable_folder(wanted.value_or("runs"), error);
  }
}

fs::path RunFolder::name() const {
  std::error_code gone;
  return was_removed() || fs::equivalent(opened_as_, path_, gone) ? opened_as_ : fs::read_symlink(path_);
}

// The link in /proc follows a folder that is moved. For one that is removed, it holds a name that leads nowhere.
bool RunFolder::was_removed() const {
  std::error_code gone;
  return !fs::equivalent(fs::read_symlink(path_, gone), path_, gone);
}

void RunFolder::use(const std::function<void()>& work) const {
  try {
    work();
  } catch (const std::runtime_error& error) {
    const std::string hidden = path_ / "";
    std::string message = error.what();
    for (std::size_t at = message.size(); at > 0 && (at = message.rfind(hidden, at - 1)) != std::string::npos;)
      message.replace(at, hidden.size(), name() / "");
    if (dynamic_cast<const InputError*>(&error) != nullptr) throw InputError(message);
    throw std::runtime_error(message);
  }
}

void RunFolder::refuse_if_taken() const {
  if (latest_checkpoint() && !finished_run()) {
    throw InputError(
        fmt::format("{} already holds a run that has not finished; pass {} to continue it or {} to start afresh, or "
                    "choose another {}",
                    name().string(), setting::kResume, setting::kOverwrite, setting::kOut));
  }
  if (fs::exists(path_ / kSummaryName) || fs::exists(path_ / kModelName)) {
    throw InputError(fmt::format("{} already holds a run; choose another {}, or pass {}", name().string(),
                                 setting::kOut, setting::kOverwrite));
  }
}

std::optional<FinishedRun> RunFolder::finished_run() const {
  return fs::exists(beside(path_ / kCheckpointName)) ? std::nullopt : read_finished_summary();
}

std::optional<FinishedRun> RunFolder::read_finished_summary() const {
  if (!fs::exists(path_ / kSummaryName)) return std::nullopt;
  std::string text = read_file(path_ / kSummaryName);
  try {
    const nlohmann::json summary = nlohmann::json::parse(text);
    if (!summary.value("finished", true)) return std::nullopt;  // an old summary lacks the field
    return FinishedRun{std::move(text), summary.at("steps").get<Index>(), summary.value("stopped_early", false)};
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

// Scripts read "finished" to learn whether to resume, so it must be false once there is more to do.
void RunFolder::mark_unfinished() const {
  const std::optional<FinishedRun> finished = read_finished_summary();
  if (!finished) return;
  Json summary = Json::parse(finished->summary);
  summary["finished"] = false;
  write_summary(json_text(summary));
}

fs::path RunFolder::own(const char* file) const { return beside_ ? beside(path_ / file) : path_ / file; }

// Leaves this run's own copy of a log with the lines up to `step`, and returns how many those are.
Index RunFolder::prepare_log(const char* file, Index step) const {
  const fs::path log = own(file);
  if (afresh_ || fs::is_symlink(log)) fs::remove(log);  // in a folder from someone else, a link could lead to any file
  if (afresh_) return 0;
  if (beside_ && !(fs::exists(own(kCheckpointName)) && fs::exists(log))) {
    fs::remove(log);
    if (fs::exists(path_ / file)) fs::copy_file(path_ / file, log);
  }
  return cut_log_after(log, step);
}

Index RunFolder::begin(Index step, Index steps_per_epoch) {
  try {
    afresh_ = step == 0;
    if (afresh_) fs::remove(own(kCheckpointName));
    if (!beside_) fs::remove(path_ / kSummaryName);  // of a run that was stopped

    const fs::path metrics = own(kMetricsName);
    const Index kept = prepare_log(kMetricsName, step);
    metrics_.emplace(metrics, OutputFile::Mode::append);
    prepare_log(kEpochsName, step);
    if (steps_per_epoch > 0) epoch_log_.emplace(own(kEpochsName), metrics, step, steps_per_epoch);
    if (!afresh_) mark_unfinished();
    return step - kept;
  } catch (const std::system_error& error) {
    throw unwritable_folder(name(), error);
  }
}

// A fused step takes microseconds, so this allocates nothing and reads no clock.
void RunFolder::log(const StepReport& report, std::optional<float> learning_rate) {
  if (epoch_log_) epoch_log_->add_step(report);
  fmt::memory_buffer line;
  const auto ticks = std::llround(report.ms * 1e4);
  fmt::format_to(fmt::appender(line), FMT_COMPILE("{{\"step\": {}, \"loss\": {}, \"tokens\": {}, \"ms\": {}.{:04}"),
                 report.step, static_cast<float>(report.loss), report.tokens, ticks / 10000, ticks % 10000);
  if (learning_rate) fmt::format_to(fmt::appender(line), ", \"lr\": {}", *learning_rate);
  line.append(std::string_view("}\n"));

  constexpr double kMsBetweenFlushes = 1000;  // often enough to follow with tail -f
  ms_since_flush_ += report.ms;
  if (report.step == 1 || ms_since_flush_ >= kMsBetweenFlushes) ms_since_flush_ = 0;
  use([this, &line] {
    metrics_->write({line.data(), line.size()});
    if (ms_since_flush_ == 0) metrics_->flush();
  });
}

EpochResult RunFolder::log_epoch(Index step, const Validation& validation) {
  EpochResult result;
  use([&] { result = epoch_log_->end_epoch(step, validation); });
  return result;
}

const char* RunFolder::config_name() const {
  if (!fs::exists(path_ / kConfigName)) return kConfigName;
  const bool is_a_runs =
      fs::is_regular_file(path_ / kConfigName) && read_file(path_ / kConfigName).starts_with(kConfigOpening);
  return is_a_runs ? kConfigName : "config.saved.toml";
}

void RunFolder::write_config(const std::string& text) const {
  write_file_atomically(own(config_name()), fmt::format("{}\n{}", kConfigOpening, text));
}

fs::path RunFolder::prepare_checkpoint() {
  metrics_->sync();
  if (epoch_log_) epoch_log_->file().sync();
  mark_unfinished();
  return own(kCheckpointName);
}

// Without its summary the folder holds an unfinished run, and the new checkpoint marks it as this one until it moves.
void RunFolder::take_over() {
  metrics_->close();
  if (epoch_log_) epoch_log_->file().close();
  fs::remove(path_ / (std::string(kCheckpointName) + ".partial"));  // left by a kill
  if (!beside_) return;
  fs::remove(path_ / kSummaryName);
  if (afresh_) fs::remove(path_ / kCheckpointName);
  if (!epoch_log_) fs::remove(path_ / kEpochsName);
  fs::remove(own(kCheckpointName).string() + ".partial");
  for (const char* file : {config_name(), kEpochsName, kMetricsName, kCheckpointName}) {
    if (fs::exists(own(file))) fs::rename(own(file), path_ / file);
  }
  beside_ = false;
}

void RunFolder::write_summary(const std::string& summary) const {
  write_file_atomically(path_ / kSummaryName, summary);
}

}  // namespace lockstep
