#pragma once

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "tests/support/files.hpp"

namespace lockstep::testing {

struct Outcome {
  int status = -1;
  std::string out;
  std::string err;
};

// Runs the built programs as a user does, in an empty folder.
class ProgramTest : public ::testing::Test {
 protected:
  // With no ranks it runs without mpirun.
  Outcome run(const std::string& command, int ranks = 0) const;
  // Adds --json, and expects success.
  nlohmann::json run_for_json(const std::string& command, int ranks = 0) const;
  // The command may use $RANK.
  Outcome run_by_rank(const std::string& command, int ranks) const;

  // The shell's words for one of the built programs, and a way to run a line that has more than those.
  static std::string program(const std::string& command);
  Outcome shell(const std::string& line) const;

  TemporaryFolder folder_;
};

}  // namespace lockstep::testing
