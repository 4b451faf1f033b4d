#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "apps/cli/flags.hpp"
#include "apps/commands.hpp"
#include "apps/diagnose/launch.hpp"
#include "apps/diagnose/supervision.hpp"
#include "apps/split/split_gpu.hpp"
#include "kernels/runtime/errors.hpp"
#include "models/registry.hpp"

namespace lockstep::split {
namespace {

constexpr const char* kExample = "lockstep split --parts 2 -- train_lstm --batch 128";

// The driver's threads inherit the signals that are blocked when they start, and must take none of the job's.
std::string find_gpu_with_signals_blocked() {
  sigset_t all{};
  sigset_t before{};
  sigfillset(&all);
  require(pthread_sigmask(SIG_BLOCK, &all, &before) == 0, "signals can be blocked");
  std::string gpu = find_gpu_to_split();
  require(pthread_sigmask(SIG_SETMASK, &before, nullptr) == 0, "signals can be unblocked");
  return gpu;
}

std::string program_of(const std::string& name) {
  if (const std::optional<std::filesystem::path> file = diagnose::find_program(name)) return absolute(*file).string();
  if (find_trainer(name) != nullptr) return name;
  throw InputError(fmt::format("there is no program {}", name));
}

}  // namespace

int run_command(const Arguments& arguments) {
  constexpr int kMostParts = 16;
  int parts = 2;
  std::optional<int> ranks;
  Flags flags(
      "lockstep split",
      "Runs the command after -- on equal parts of one GPU, a rank on each. The parts compute at the same time.",
      fmt::format("It starts and stops an MPS daemon of its own, and changes no setting of the card.\n  {}", kExample));
  flags.integer("--parts", parts, 1, kMostParts, "Each rank gets 1/N of the GPU's multiprocessors (2)");
  flags.integer("--ranks", ranks, 1, kMostParts, "Ranks to start; with 1 there is no mpirun (one for each part)");
  const auto dashes = std::ranges::find(arguments, "--");
  if (const std::string answer = flags.parse_alone({arguments.begin(), dashes}); !answer.empty()) {
    print_now(answer);
    return 0;
  }
  if (arguments.end() - dashes < 2) throw InputError(fmt::format("give a command after --, as in `{}`", kExample));
  if (ranks > parts) throw InputError(fmt::format("--ranks {0} needs --parts {0} or more, not {1}", *ranks, parts));
  diagnose::require_no_launcher("split");
  // By default mpirun binds each of two ranks to one core, which its threads would then share.
  const Arguments words = diagnose::launch_words({.program = program_of(dashes[1]),
                                                  .ranks = ranks.value_or(parts),
                                                  .flags = {dashes + 2, arguments.end()},
                                                  .launcher_flags = {"--bind-to", "none"}});

  require(std::signal(SIGCHLD, SIG_DFL) != SIG_ERR, "children can be waited for");
  const SplitGpu gpu(find_gpu_with_signals_blocked(), parts);
  const int status = diagnose::supervise(words, gpu.environment(), STDOUT_FILENO);
  if (const std::string failures = gpu.logged_failures(); !failures.empty()) print_error("MPS reported:" + failures);
  return status;
}

}  // namespace lockstep::split
