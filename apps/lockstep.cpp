// The `lockstep` program: tools around the trainers, one subcommand each.
#include <fmt/format.h>

#include "apps/bench/command.hpp"

namespace lockstep {
namespace {

constexpr const char* kUsage =
    "Usage: lockstep COMMAND [OPTIONS]\n\n"
    "Commands:\n"
    "  bench    Check and time each kernel, the allocator, copies and the allreduce\n\n"
    "`lockstep COMMAND --help` describes one. To train, run train_lstm.\n";

void dispatch(const World& world, const Arguments& arguments) {
  const std::string command = arguments.empty() ? "--help" : arguments.front();
  if (command == "bench") return bench::run_command(world, {arguments.begin() + 1, arguments.end()});
  if (command != "--help" && command != "-h" && command != "--version") {
    throw SharedFailure(fmt::format("unknown command {}; see --help", command), kExitBadInput);
  }
  if (world.is_root()) print_now(command == "--version" ? version_line() + "\n" : kUsage);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) { return lockstep::run_program(argc, argv, lockstep::dispatch); }
