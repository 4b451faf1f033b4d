#include "apps/diagnose/child_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <sstream>
#include <system_error>
#include <thread>

#include "engine/io/files.hpp"
#include "kernels/runtime/clock.hpp"

namespace lockstep::diagnose {
namespace {

void check(int error, const std::string& program) {
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + program);
}

// MPI has since added variables that would make the child take itself for part of this job.
std::vector<std::string> environment_at_start(const EnvironmentChanges& changes) {
  std::istringstream block(read_file("/proc/self/environ"));
  std::vector<std::string> variables;
  for (std::string variable; std::getline(block, variable, '\0');) {
    if (!changes.contains(variable.substr(0, variable.find('=')))) variables.push_back(variable);
  }
  for (const auto& [name, value] : changes) {
    if (value) variables.push_back(name + "=" + *value);
  }
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

pid_t spawn(std::vector<std::string> words, const ChildOptions& options) {
  constexpr int kCannotRun = 127;
  std::vector<std::string> variables = environment_at_start(options.environment);
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables);
  const std::string complaint = "cannot run " + words.front() + "; is it installed, and on the PATH?\n";
  const pid_t parent = getpid();
  const pid_t child = fork();
  check(child < 0 ? errno : 0, words.front());
  if (child > 0) return child;

  // The child must not inherit this program's blocking of Ctrl-C.
  sigset_t none;
  sigemptyset(&none);
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  const auto connect = [nothing](std::optional<int> source, int stream) {
    return source == stream || dup2(source.value_or(nothing), stream) >= 0;
  };
  const bool placed = options.detached ? setsid() >= 0 : prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent;
  if (placed && sigprocmask(SIG_SETMASK, &none, nullptr) == 0 && connect(options.input, STDIN_FILENO) &&
      connect(options.output, STDOUT_FILENO) && connect(options.errors, STDERR_FILENO)) {
    execvpe(arguments.front(), arguments.data(), environment.data());
  }
  _exit(write(STDERR_FILENO, complaint.data(), complaint.size()) > 0 ? kCannotRun : kCannotRun - 1);
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& words, const ChildOptions& options)
    : name_(words.front()), pid_(spawn(words, options)) {}

ChildProcess::~ChildProcess() {
  constexpr double kGraceSeconds = 5;  // mpirun takes two to end its ranks
  if (!collect(WNOHANG)) return;
  send(SIGTERM);
  if (!collect_within(kGraceSeconds)) return;
  send(SIGKILL);
  collect_within(kGraceSeconds);  // one that is stuck in a driver may never end
}

int ChildProcess::wait() {
  check(collect(0) ? 0 : errno, name_);
  return status_.value_or(0);
}

std::optional<int> ChildProcess::wait_for(double seconds) {
  check(collect_within(seconds) ? 0 : errno, name_);
  return status_;
}

void ChildProcess::send(int signal) const {
  if (!status_) kill(pid_, signal);
}

bool ChildProcess::collect(int flags) {
  while (!status_) {
    int status = 0;
    const pid_t ended = waitpid(pid_, &status, flags);
    if (ended > 0) status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (ended == 0) break;
    if (ended < 0 && errno != EINTR) return false;
  }
  return true;
}

bool ChildProcess::collect_within(double seconds) {
  const Clock::time_point start = Clock::now();
  while (collect(WNOHANG)) {
    if (status_ || ms_between(start, Clock::now()) >= 1000 * seconds) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

CapturedStream::CapturedStream() : file_(std::tmpfile()) {
  if (!file_) throw std::system_error(errno, std::generic_category(), "cannot create a temporary file");
}

std::string CapturedStream::text() const { return read_file("/proc/self/fd/" + std::to_string(descriptor())); }

std::string CapturedStream::first_message() const {
  constexpr std::size_t kMostBytes = 1200;
  std::string text(kMostBytes, '\0');
  const ssize_t size = pread(descriptor(), text.data(), text.size(), 0);
  if (size < 0) throw std::system_error(errno, std::generic_category(), "cannot read a temporary file");
  text.resize(size);
  // After a rank's own message, mpirun adds paragraphs between rules that say only that it failed.
  if (const std::size_t rule = text.find("\n------"); rule != std::string::npos && !text.starts_with("------"))
    text.resize(rule);
  text.resize(text.find_last_not_of('\n') + 1);
  return text;
}

ChildOutcome run_child(const std::vector<std::string>& words) {
  const CapturedStream errors;
  const int status = ChildProcess(words, {.errors = errors.descriptor()}).wait();
  return {status, errors.first_message()};
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  const auto runs = [](const std::filesystem::path& file) {
    std::error_code unreadable;
    return is_regular_file(file, unreadable) && access(file.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runs(name) ? std::optional(name) : std::nullopt;
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path file = std::filesystem::path(folder.empty() ? "." : folder) / name;
    if (runs(file)) return file;
  }
  return std::nullopt;
}

}  // namespace lockstep::diagnose
