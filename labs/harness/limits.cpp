#include "labs/harness/limits.hpp"

#include <execinfo.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <sstream>

#include "engine/io/files.hpp"
#include "kernels/runtime/numeric.hpp"
#include "kernels/runtime/system_call.hpp"

namespace lockstep::lab {
namespace {

int crash_descriptor = -1;  // a signal's handler can be given no argument

void write_crash(int signal) {
  std::array<void*, 64> frames{};
  const std::array<char, 3> head{'\0', static_cast<char>(Record::crash), static_cast<char>(signal)};
  if (write(crash_descriptor, head.data(), head.size()) > 0)
    backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), crash_descriptor);
  _exit(128 + signal);
}

void lower_limit(decltype(RLIMIT_DATA) resource, rlim_t bytes) {
  rlimit limit{};
  check_call(getrlimit(resource, &limit) == 0, "reading a limit");
  limit.rlim_cur = std::min(limit.rlim_cur, bytes);
  check_call(setrlimit(resource, &limit) == 0, "setting a limit");
}

// A sanitizer has mapped terabytes by now.
rlim_t data_bytes_now() {
  std::istringstream fields(read_file("/proc/self/statm"));
  rlim_t pages = 0;
  for (int field = 0; field < 6; ++field) fields >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

void report_crashes_to(const Journal& journal) {
  crash_descriptor = journal.descriptor();
  void* frame = nullptr;
  backtrace(&frame, 1);  // the first call loads a library, which a handler must not do

  static std::array<char, kMebibyte> spare_stack;  // for when the student's has overflowed
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  check_call(sigaltstack(&stack, nullptr) == 0, "setting a stack for signals");
  struct sigaction action {};
  action.sa_handler = write_crash;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGABRT, SIGPROF})
    check_call(sigaction(signal, &action, nullptr) == 0, "handling signals");
}

void limit_memory_and_output() {
  lower_limit(RLIMIT_DATA, data_bytes_now() + 1024 * kMebibyte);
  check_call(std::signal(SIGXFSZ, SIG_IGN) != SIG_ERR, "handling signals");
  lower_limit(RLIMIT_FSIZE, 16 * kMebibyte);
}

void limit_cpu_time(int seconds) {
  const itimerval timer{.it_value = {.tv_sec = seconds}};
  check_call(setitimer(ITIMER_PROF, &timer, nullptr) == 0, "setting a time limit");
}

void forget_output() {
  check_call(ftruncate(STDOUT_FILENO, 0) == 0 && lseek(STDOUT_FILENO, 0, SEEK_SET) == 0, "emptying the output");
}

}  // namespace lockstep::lab
