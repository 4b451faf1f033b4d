#pragma once

#include <string>
#include <system_error>
#include <vector>

#include "comm/world/world.hpp"

namespace lockstep {

using Arguments = std::vector<std::string>;  // without the program's name

using Main = std::function<void(const World&, const Arguments&)>;

// Runs one rank of a program. It starts MPI, checks that all ranks were given the same flags, calls `body`, and turns
// the outcome into one message and an exit status. A watchdog ends the job if a rank is lost for --timeout seconds. The
// process must have no other thread yet (see StopSignals). `after_mpi` is called once MPI has ended.
int run_program(
    int argc, char** argv, const Main& body, const std::function<void()>& after_mpi = [] {});

std::string version_line();

// Writes to stdout at once, since under mpirun that is a pipe. It throws if it cannot, and ends the program quietly if
// the reader has gone.
void print_verbatim(const std::string& text);
// This one returns the error instead, for a program that has work to save.
std::error_code try_to_print(const std::string& text);
// These two write each setting that the text refers to as its flag. An error goes to stderr, after the program's name.
void print_now(const std::string& text);
void print_error(const std::string& message);

}  // namespace lockstep
