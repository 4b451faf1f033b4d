// The `lockstep` program: tools around the trainers, one subcommand each.
#include <fmt/format.h>

#include <array>

#include "apps/commands.hpp"
#include "models/registry.hpp"

namespace lockstep {
namespace {

struct Command {
  const char* name;
  const char* purpose;
  void (*run)(const World&, const Arguments&);
  // In place of `run`, for a command that only starts others, and passes on their signals and exit status.
  int (*run_without_mpi)(const Arguments&) = nullptr;
};

constexpr std::array kCommands{
    Command{"record", "Profile a few steps of an unchanged PyTorch job, and explain them", nullptr,
            record::run_command},
    Command{"explain", "Say where a run's or a PyTorch trace's time went, why, and what would help",
            diagnose::run_explain},
    Command{"compare", "Say why one run is not as fast as another suggests", diagnose::run_compare},
    Command{"report", "Draw one or more runs on a page", diagnose::run_report},
    Command{"scale", "Run a job on more and more ranks, and compare them", diagnose::run_scale},
    Command{"forecast", "Say, with one GPU, whether more would help", diagnose::run_forecast},
    Command{"split", "Run a trainer's ranks on equal parts of one GPU", nullptr, split::run_command},
    Command{"doctor", "Measure this machine's GPUs, links and CPU beside what is normal", doctor::run_command},
    Command{"bench", "Check and time each kernel, the allocator, copies and the allreduce", bench::run_command},
    Command{"predict", "Apply a saved model to a file", predict::run_command},
    Command{"lab", "Start one of the course's labs, or check your solution", nullptr, lab::run_command},
    Command{"case", "Reproduce and cure one of five classic \"my GPUs don't help\" cases", classic::run_command},
    Command{"mystery", "Read a timeline whose verdict is hidden, and name the cause", mystery::run_command},
};

std::string usage() {
  std::string text = "Usage: lockstep COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : kCommands) text += fmt::format("  {:<10}{}\n", command.name, command.purpose);
  text += "\n`lockstep COMMAND --help` describes one. To train, run";
  for (const ModelKind& kind : model_kinds()) {
    const char* before = &kind == &model_kinds().front() ? "" : &kind == &model_kinds().back() ? " or" : ",";
    text += fmt::format("{} {}", before, kind.trainer);
  }
  return text + ".\n";
}

void dispatch(const World& world, const Arguments& arguments) {
  const std::string name = arguments.empty() ? "--help" : arguments.front();
  for (const Command& command : kCommands) {
    if (name == command.name && command.run != nullptr)
      return command.run(world, {arguments.begin() + 1, arguments.end()});
  }
  if (name != "--help" && name != "-h" && name != "--version") {
    throw SharedFailure(fmt::format("unknown command {}; see --help", name), kExitBadInput);
  }
  if (world.is_root()) print_now(name == "--version" ? version_line() + "\n" : usage());
}

// Returns the exit status, or nothing if the command needs MPI.
std::optional<int> dispatch_without_mpi(const Arguments& arguments) try {
  if (arguments.empty()) return std::nullopt;
  if (arguments.front() == split::kKeeperCommand) return split::keep_mps_daemon();
  if (arguments.front() == "explain" && diagnose::explain_traces_alone({arguments.begin() + 1, arguments.end()}))
    return 0;
  for (const Command& command : kCommands) {
    if (arguments.front() == command.name && command.run_without_mpi != nullptr)
      return command.run_without_mpi({arguments.begin() + 1, arguments.end()});
  }
  return std::nullopt;
} catch (const std::exception& error) {
  print_error(error.what());
  return exit_status_of(error);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  if (const std::optional<int> status = lockstep::dispatch_without_mpi({argv + 1, argv + argc})) return *status;
  return lockstep::run_program(argc, argv, lockstep::dispatch);
}
