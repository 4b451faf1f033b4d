// What the property tests and the fuzzer ask of any file.
#pragma once

#include <filesystem>

namespace lockstep::testing {

// Returns false if the file is refused with an InputError. Throws a logic_error if its account does not add up.
bool try_trace(const std::filesystem::path& path);

}  // namespace lockstep::testing
