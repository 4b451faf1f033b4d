#pragma once

#include <functional>
#include <string>
#include <vector>

#include "comm/world.hpp"

namespace lockstep {

using Arguments = std::vector<std::string>;  // without the program's name

// Starts MPI, runs `body` on every rank, and turns its outcome into one message and an exit status.
int run_program(int argc, char** argv, const std::function<void(const World&, const Arguments&)>& body);

std::string version_line();

// Writes to stdout at once, since under mpirun that is a pipe. Throws if it cannot.
void print_now(const std::string& text);

}  // namespace lockstep
