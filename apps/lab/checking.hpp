// A lab's checks, which run in a second process of this program so that the student's code cannot end the first.
#pragma once

#include "apps/cli/program.hpp"
#include "apps/lab/verdict.hpp"

namespace lockstep::lab {

constexpr const char* kChecksCommand = "run-checks";

// Runs the first `count` of the lab's checks on that device, and returns their results up to the first failure.
// `library` was compiled from `file`.
std::vector<CheckResult> run_checks(const Lab& lab, DeviceKind device, std::size_t count,
                                    const std::filesystem::path& file, const std::filesystem::path& library);
// The second process.
[[noreturn]] void serve_checks(const Arguments& arguments);

}  // namespace lockstep::lab
