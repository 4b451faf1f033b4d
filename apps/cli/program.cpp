#include "apps/cli/program.hpp"

#include <cerrno>
#include <cstdio>

#include "apps/cli/config_file.hpp"
#include "apps/cli/settings.hpp"
#include "apps/cli/spelling.hpp"
#include "comm/placement/placement.hpp"
#include "comm/world/launch_alarm.hpp"
#include "comm/world/watchdog.hpp"
#include "engine/io/parse_number.hpp"
#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

// The timeout is needed before MPI starts, and so before the flags are parsed. A bad value is reported then.
double timeout_in(Arguments arguments) {
  try {
    for (const ConfigEntry& entry : take_config_entries(arguments)) {
      if (entry.values.size() == 1) arguments.push_back(entry.flag + "=" + entry.values.front());
    }
  } catch (const InputError&) {
    // So is a bad file.
  }
  double seconds = kDefaultTimeoutSeconds;
  for (const auto& [name, value] : spelled_flags(arguments)) {
    const double given = parse_number<double>(value).value_or(0);
    if (name == "--timeout" && given > 0) seconds = given;
  }
  return seconds;
}

int run_on_all_ranks(const Main& body, const World& world, const Arguments& arguments) {
  int status = 0;
  try {
    world.or_abort([&] {
      require_same_flags(world, arguments);
      body(world, arguments);
    });
  } catch (const SharedFailure& failure) {
    if (world.is_root()) print_error(failure.what());
    status = failure.exit_status();
  }
  // mpirun kills every rank as soon as one exits with an error, and the message must be out by then.
  world.or_abort([&] { world.barrier(); });
  return status;
}

int run_with_mpi(const Main& body, const Arguments& arguments, StopSignals& signals) {
  const double timeout_seconds = timeout_in(arguments);
  // The alarm stands in while the watchdog cannot talk, so it outlives the session.
  std::optional<LaunchAlarm> alarm(std::in_place, timeout_seconds, "start-up", print_error);
  const MpiSession session;
  std::optional<Watchdog> watchdog(std::in_place, timeout_seconds, signals, print_error);
  alarm.reset();
  const int status = run_on_all_ranks(body, World(MPI_COMM_WORLD, &*watchdog), arguments);
  watchdog.reset();
  alarm.emplace(timeout_seconds, "the end of the run", print_error);
  return status;
}

}  // namespace

int run_program(int argc, char** argv, const Main& body, const std::function<void()>& after_mpi) try {
  StopSignals signals;
  const int status = run_with_mpi(body, {argv + 1, argv + argc}, signals);
  after_mpi();
  return status;
} catch (const std::exception& error) {
  print_error(error.what());
  std::_Exit(kExitFailure);
}

std::string version_line() {
  return std::string("Lockstep ") + kVersion + (kCudaBuilt ? " (CUDA and CPU)" : " (CPU only)");
}

void print_error(const std::string& message) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, spell_settings(message).c_str());
}

std::error_code try_to_print(const std::string& text) {
  const bool written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  return {written ? 0 : errno, std::generic_category()};
}

void print_now(const std::string& text) { print_verbatim(spell_settings(text)); }

void print_verbatim(const std::string& text) {
  const std::error_code error = try_to_print(text);
  if (error == std::errc::broken_pipe) StopSignals::die_of(SIGPIPE);
  if (error) throw std::system_error(error, "cannot write to the standard output");
}

}  // namespace lockstep
