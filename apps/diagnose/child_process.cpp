#include "apps/diagnose/child_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <sstream>
#include <system_error>

#include "engine/io/files.hpp"

namespace lockstep::diagnose {
namespace {

void check(int error, const std::string& program) {
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + program);
}

// MPI has since added variables that would make the child take itself for part of this job.
std::vector<std::string> environment_at_start() {
  std::istringstream block(read_file("/proc/self/environ"));
  std::vector<std::string> variables;
  for (std::string variable; std::getline(block, variable, '\0');) variables.push_back(variable);
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

pid_t spawn(std::vector<std::string> words, int errors) {
  constexpr int kCannotRun = 127;
  std::vector<std::string> variables = environment_at_start();
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables);
  const std::string complaint = "cannot run " + words.front() + "; is it installed, and on the PATH?";
  const pid_t child = fork();
  check(child < 0 ? errno : 0, words.front());
  if (child > 0) return child;

  // The child ends when this program does, and must not inherit its blocking of Ctrl-C.
  sigset_t none;
  sigemptyset(&none);
  const int nothing = open("/dev/null", O_RDWR);
  if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && sigprocmask(SIG_SETMASK, &none, nullptr) == 0 &&
      dup2(nothing, STDIN_FILENO) >= 0 && dup2(nothing, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0) {
    execvpe(arguments.front(), arguments.data(), environment.data());
  }
  _exit(write(errors, complaint.data(), complaint.size()) > 0 ? kCannotRun : kCannotRun - 1);
}

}  // namespace

ChildOutcome run_child(const std::vector<std::string>& words) {
  constexpr std::size_t kMostBytes = 1200;
  const Handle<std::FILE*, std::fclose> errors(std::tmpfile());
  check(errors ? 0 : errno, words.front());
  const pid_t child = spawn(words, fileno(errors.get()));
  int status = 0;
  while (waitpid(child, &status, 0) < 0) check(errno == EINTR ? 0 : errno, words.front());

  std::string text(kMostBytes, '\0');
  const ssize_t size = pread(fileno(errors.get()), text.data(), text.size(), 0);
  check(size < 0 ? errno : 0, words.front());
  text.resize(size);
  // After a rank's own message, mpirun adds paragraphs between rules that say only that it failed.
  if (const std::size_t rule = text.find("\n------"); rule != std::string::npos && !text.starts_with("------"))
    text.resize(rule);
  text.resize(text.find_last_not_of('\n') + 1);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), text};
}

}  // namespace lockstep::diagnose
