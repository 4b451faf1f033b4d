#include "apps/cli/quick_exit.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace lockstep {
namespace {

using PipeEnds = std::array<int, 2>;

// The pipe ends when the parent has. The child shares the state of the parent's C library, so it makes only system
// calls.
int outlive_parent(void* ends) {
  const auto [reading, writing] = *static_cast<const PipeEnds*>(ends);
  for (const int file : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, writing}) syscall(SYS_close, file);
  char none = 0;
  return static_cast<int>(syscall(SYS_read, reading, &none, 1));
}

}  // namespace

void exit_before_cleanup(int status) {
  if (std::fflush(nullptr) != 0) std::perror("lockstep: flushing the output failed");
  alignas(16) std::array<char, 1 << 16> stack{};
  PipeEnds ends{};
  // Without the child, the exit is only slower.
  if (syscall(SYS_pipe2, ends.data(), 0) == 0)
    clone(outlive_parent, stack.data() + stack.size(), CLONE_VM | SIGCHLD, &ends);
  std::_Exit(status);
}

}  // namespace lockstep
