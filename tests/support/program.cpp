#include "tests/support/program.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include "engine/io/files.hpp"

namespace lockstep::testing {

// Open MPI does not free all that it allocates.
std::string ProgramTest::program(const std::string& command) {
  return fmt::format("env ASAN_OPTIONS=detect_leaks=0 '{}'/{}", programs_folder().string(), command);
}

Outcome ProgramTest::shell(const std::string& line) const {
  const int status = std::system(
      fmt::format("cd '{}' && timeout 500 {} </dev/null >.stdout 2>.stderr", folder_.path().string(), line).c_str());
  return {WEXITSTATUS(status), read_file(folder_.path() / ".stdout"), read_file(folder_.path() / ".stderr")};
}

Outcome ProgramTest::run(const std::string& command, int ranks) const {
  return shell(ranks == 0 ? program(command) : fmt::format("{} -np {} {}", mpirun_command(), ranks, program(command)));
}

Outcome ProgramTest::run_by_rank(const std::string& command, int ranks) const {
  folder_.write("rank.sh", "RANK=$OMPI_COMM_WORLD_RANK; exec " + program(command));
  return shell(fmt::format("{} -np {} sh rank.sh", mpirun_command(), ranks));
}

nlohmann::json ProgramTest::run_for_json(const std::string& command, int ranks) const {
  const Outcome outcome = run(command + " --json", ranks);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

}  // namespace lockstep::testing
