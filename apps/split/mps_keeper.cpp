#include "apps/split/mps_keeper.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "apps/diagnose/scratch_folder.hpp"
#include "apps/split/pipe.hpp"
#include "comm/world/failure_report.hpp"
#include "comm/world/processes.hpp"
#include "engine/io/files.hpp"
#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/system_call.hpp"

namespace lockstep::split {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPipeFolder = "pipe";

// A socket's whole path has to fit in about 100 bytes, and a scheduler's TMPDIR alone can be longer.
fs::path folder_for_sockets() {
  constexpr std::size_t kRoomForNames = 64;
  std::error_code unusable;
  const fs::path folder = fs::temp_directory_path(unusable);
  const bool fits = folder.native().size() + kRoomForNames <= sizeof(sockaddr_un::sun_path);
  return !unusable && folder.is_absolute() && fits ? folder : "/tmp";
}

// Returns whether all children have ended. The server counts among them once the daemon has gone.
bool end_children(int signal, double seconds) {
  const Clock::time_point start = Clock::now();
  do {
    for (const Process& child : children_of(getpid())) kill(child.id, signal);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    if (ended < 0) return true;
  } while (ms_between(start, Clock::now()) < 1000 * seconds);
  return false;
}

class MpsDaemon : public Immovable {
 public:
  MpsDaemon() : folder_(folder_for_sockets(), "lockstep-mps") {
    for (const char* name : {kPipeFolder, kLogFolder}) create_directory(folder() / name);
    const Handle<std::FILE*, std::fclose> output(std::fopen(output_file().c_str(), "we"));
    check_call(output != nullptr, "cannot create the daemon's log");
    const int stream = fileno(output.get());
    daemon_.emplace(std::vector<std::string>{kMpsControl, "-f"},
                    diagnose::ChildOptions{.environment = mps_folders(folder()), .output = stream, .errors = stream});
  }

  ~MpsDaemon() override {
    constexpr double kQuitSeconds = 10;  // it waits for its clients, which may be saving a checkpoint
    constexpr double kSignalSeconds = 3;
    try {
      if (daemon_ && !daemon_->wait_for(0) && send("quit", kQuitSeconds)) daemon_->wait_for(kQuitSeconds);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "lockstep: asking the MPS daemon to quit: %s\n", error.what());
    }
    daemon_.reset();
    if (!end_children(SIGTERM, kSignalSeconds) && !end_children(SIGKILL, kSignalSeconds))
      std::fputs("lockstep: the MPS server has not ended, even on SIGKILL\n", stderr);
  }

  const fs::path& folder() const { return folder_.path(); }

  // A client that came too early would run without MPS, and say nothing.
  void wait_until_it_answers() {
    constexpr double kStartSeconds = 20;
    const Clock::time_point start = Clock::now();
    while (!exists(folder() / kPipeFolder / "control") || !send("get_server_list", kStartSeconds)) {
      if (const std::optional<int> status = daemon_->wait_for(0.01))
        throw std::runtime_error(fmt::format("it ended with status {}{}", *status, last_words()));
      if (ms_between(start, Clock::now()) > 1000 * kStartSeconds)
        throw std::runtime_error(fmt::format("it gave no answer in {:g} s{}", kStartSeconds, last_words()));
    }
  }

 private:
  fs::path output_file() const { return folder() / kLogFolder / "output.log"; }

  std::string last_words() const {
    std::string text = read_file(output_file());
    if (const fs::path log = folder() / kLogFolder / "control.log"; exists(log)) text += read_file(log);
    text.resize(text.find_last_not_of('\n') + 1);
    return text.empty() ? "" : ":\n" + text;
  }

  // Returns whether the daemon took the command.
  bool send(const std::string& command, double seconds) const {
    Pipe input = open_pipe();
    fmt::print(input.writer.get(), "{}\n", command);
    input.writer.reset();
    diagnose::ChildProcess client({kMpsControl},
                                  {.environment = mps_folders(folder()), .input = fileno(input.reader.get())});
    return client.wait_for(seconds) == 0;
  }

  diagnose::ScratchFolder folder_;
  std::optional<diagnose::ChildProcess> daemon_;
};

// A scheduler signals every process of a job, and the daemon must outlast the ranks.
void outlast_signals_and_adopt_orphans() {
  sigset_t blocked{};
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGUSR1}) sigaddset(&blocked, signal);
  check_call(sigprocmask(SIG_BLOCK, &blocked, nullptr) == 0, "blocking signals");
  check_call(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "adopting the daemon's children");
}

bool answer(const std::string& text) {
  return write(STDOUT_FILENO, text.c_str(), text.size() + 1) == std::ssize(text) + 1;
}

}  // namespace

diagnose::EnvironmentChanges mps_folders(const fs::path& folder) {
  return {{"CUDA_MPS_PIPE_DIRECTORY", (folder / kPipeFolder).string()},
          {"CUDA_MPS_LOG_DIRECTORY", (folder / kLogFolder).string()}};
}

int keep_mps_daemon() try {
  outlast_signals_and_adopt_orphans();
  MpsDaemon daemon;
  daemon.wait_until_it_answers();
  if (!answer(daemon.folder().string())) return kExitFailure;
  while (std::getchar() != EOF) continue;
  return 0;
} catch (const std::exception& error) {
  answer(error.what());
  return kExitFailure;
}

}  // namespace lockstep::split
