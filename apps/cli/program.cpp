#include "apps/cli/program.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "apps/cli/settings.hpp"
#include "apps/cli/spelling.hpp"
#include "comm/placement/placement.hpp"
#include "engine/io/parse_number.hpp"
#include "kernels/runtime/build_config.hpp"

namespace lockstep {
namespace {

// The timeout is needed before MPI starts, and so before the flags are parsed. A bad value is reported then.
double timeout_in(const Arguments& arguments) {
  double seconds = kDefaultTimeoutSeconds;
  for (const auto& [name, value] : spelled_flags(arguments)) {
    const double given = parse_number<double>(value).value_or(0);
    if (name == "--timeout" && given > 0) seconds = given;
  }
  return seconds;
}

}  // namespace

Program::Program(int argc, char** argv) try
    : arguments_(argv + 1, argv + argc),
      timeout_seconds_(timeout_in(arguments_)),
      alarm_(std::in_place, timeout_seconds_, "start-up", print_error),
      watchdog_(std::in_place, timeout_seconds_, signals_, print_error) {
  alarm_.reset();
  world_.emplace(MPI_COMM_WORLD, &*watchdog_);
} catch (const std::exception& error) {
  print_error(error.what());
  std::_Exit(kExitFailure);
}

Program::~Program() {
  // mpirun kills every rank as soon as one exits with an error, and the message must be out by then.
  world_->or_abort([this] { world_->barrier(); });
  world_.reset();
  watchdog_.reset();
  alarm_.emplace(timeout_seconds_, "the end of the run", print_error);
}

const Arguments& Program::checked_arguments() const {
  require_same_flags(*world_, arguments_);
  return arguments_;
}

int Program::report_failure() const {
  try {
    world_->or_abort([] { throw; });
  } catch (const SharedFailure& failure) {
    if (world_->is_root()) print_error(failure.what());
    return failure.exit_status();
  }
  return kExitFailure;
}

std::string version_line() {
  return std::string("Lockstep ") + kVersion + (kCudaBuilt ? " (CUDA and CPU)" : " (CPU only)");
}

void print_error(const std::string& message) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, spell_settings(message).c_str());
}

std::error_code try_to_print(const std::string& text) {
  const std::string spelt = spell_settings(text);
  const bool written = std::fwrite(spelt.data(), 1, spelt.size(), stdout) == spelt.size() && std::fflush(stdout) == 0;
  return {written ? 0 : errno, std::generic_category()};
}

void print_now(const std::string& text) {
  const std::error_code error = try_to_print(text);
  if (error == std::errc::broken_pipe) StopSignals::die_of(SIGPIPE);
  if (error) throw std::system_error(error, "cannot write to the standard output");
}

}  // namespace lockstep
