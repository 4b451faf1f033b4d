#include "apps/diagnose/launch.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "apps/cli/spelling.hpp"
#include "apps/diagnose/child_process.hpp"
#include "apps/diagnose/stored_flags.hpp"
#include "engine/report/drawing/text.hpp"
#include "engine/run/run_folder.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep::diagnose {
namespace {

namespace fs = std::filesystem;

Arguments words_of(const Launch& launch, const std::string& program, const Arguments& launcher) {
  Arguments words;
  if (launch.ranks > 1) {
    words = launcher;
    words.insert(words.end(), {"-np", std::to_string(launch.ranks)});
    words.insert(words.end(), launch.launcher_flags.begin(), launch.launcher_flags.end());
  }
  words.push_back(program);
  for (const std::string& word : launch.flags) {
    // Even after the program's name, mpirun reads ":" and options such as -mca as its own. So such a value is joined to
    // its flag.
    const bool ambiguous = word == ":" || (word.starts_with("-") && !word.starts_with("--"));
    if (ambiguous && words.back().starts_with("--")) {
      words.back() += "=" + word;
    } else {
      words.push_back(word);
    }
  }
  return words;
}

// Ranks may outnumber the cores, as the diagnosis is there to say what that costs. Whoever started this program as
// root, as in a container, meant the ranks to run so too.
Arguments launcher() {
  const char* given = std::getenv("LOCKSTEP_MPIRUN");
  if (given == nullptr && geteuid() == 0) return {"mpirun", "--oversubscribe", "--allow-run-as-root"};
  if (given == nullptr) return {"mpirun", "--oversubscribe"};
  std::istringstream words(given);
  return {std::istream_iterator<std::string>(words), {}};
}

}  // namespace

std::string command_line(const Launch& launch) {
  return report::shell_line(words_of(launch, launch.program, {"mpirun"}));
}

Arguments launch_words(const Launch& launch) {
  const fs::path program = find_trainer(launch.program) != nullptr
                               ? fs::read_symlink("/proc/self/exe").parent_path() / launch.program
                               : fs::absolute(launch.program);
  if (!fs::is_regular_file(program)) throw InputError(fmt::format("there is no program {}", program.string()));
  return words_of(launch, program.string(), launcher());
}

RunRecord run_trainer(const Launch& launch, const fs::path& folder) {
  Arguments words = launch_words(launch);
  words.insert(words.end(), {"--checkpoint-every", "0", "--out", fs::absolute(folder).string()});
  const ChildOutcome outcome = run_child(words);
  if (outcome.status == 0) {
    RunRecord run = read_summary(folder, kFlagSpelling);
    read_history(run);
    if (run.result.finished) return run;
    throw std::runtime_error(fmt::format("`{}` was stopped by a signal", command_line(launch)));
  }
  const std::string message =
      fmt::format("`{}` ended with status {}:\n{}", command_line(launch), outcome.status, outcome.errors);
  if (outcome.status == kExitBadInput) throw InputError(message);
  throw std::runtime_error(message);
}

Launch launch_of(const RunRecord& run, const std::optional<fs::path>& program) {
  if (!program && find_trainer(run.setup.program) == nullptr) {
    throw InputError(
        fmt::format("{} was made by {}, which is not one of Lockstep's trainers; give its path with --program",
                    run.name, run.setup.program));
  }
  Launch launch{.program = program ? fs::absolute(*program).string() : run.setup.program,
                .ranks = run.rehearsed() ? 1 : run.setup.ranks};
  try {
    launch.flags = flags_to_repeat(run.setup.arguments, run.setup.directory, program.has_value());
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} cannot be run again: in its \"arguments\", {}; correct its summary.json", run.name,
                                 error.what()));
  }
  const MachineProfile& machine = run.profile.ranks.front().machine;
  if (machine.cores > 1 && machine.cores == machine.machine_cores) launch.launcher_flags = {"--bind-to", "none"};
  return launch;
}

bool has_launcher() { return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr; }

void require_no_launcher(const std::string& command) {
  if (!has_launcher()) return;
  throw InputError(fmt::format("`lockstep {}` starts its own ranks; run it without mpirun", command));
}

fs::path create_folder_for_runs(const std::optional<fs::path>& wanted, const std::string& purpose) {
  try {
    if (wanted) {
      fs::create_directories(*wanted);
      if (fs::is_empty(*wanted)) return *wanted;
      throw InputError(fmt::format("{} is not empty; choose another --out", wanted->string()));
    }
    return create_new_folder(purpose + "-");
  } catch (const fs::filesystem_error& error) {
    throw unwritable_folder(error.path1(), error);
  }
}

}  // namespace lockstep::diagnose
