#include "apps/diagnose/child_process.hpp"

#include <fcntl.h>
#include <spawn.h>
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

pid_t spawn(std::vector<std::string> words, const std::filesystem::path& directory, int errors) {
  const std::string& program = words.front();
  posix_spawn_file_actions_t actions;
  check(posix_spawn_file_actions_init(&actions), program);
  const Handle<posix_spawn_file_actions_t*, posix_spawn_file_actions_destroy> actions_owner(&actions);
  check(posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0), program);
  check(posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0), program);
  check(posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO), program);
  if (!directory.empty()) check(posix_spawn_file_actions_addchdir_np(&actions, directory.c_str()), program);

  // This program blocks Ctrl-C to wait for it, and a child would inherit that.
  posix_spawnattr_t attributes;
  check(posix_spawnattr_init(&attributes), program);
  const Handle<posix_spawnattr_t*, posix_spawnattr_destroy> attributes_owner(&attributes);
  sigset_t none;
  sigemptyset(&none);
  check(posix_spawnattr_setsigmask(&attributes, &none), program);
  check(posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK), program);

  std::vector<std::string> variables = environment_at_start();
  pid_t child = 0;
  check(posix_spawnp(&child, program.c_str(), &actions, &attributes, pointers_to(words).data(),
                     pointers_to(variables).data()),
        program);
  return child;
}

}  // namespace

ChildOutcome run_child(const std::vector<std::string>& words, const std::filesystem::path& directory) {
  constexpr std::size_t kMostBytes = 1200;
  const Handle<std::FILE*, std::fclose> errors(std::tmpfile());
  check(errors ? 0 : errno, words.front());
  const pid_t child = spawn(words, directory, fileno(errors.get()));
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
