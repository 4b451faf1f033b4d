#pragma once

#include <filesystem>
#include <string>

namespace lockstep {

// For a file that is not text: what its first bytes show it to be, and how to make a table of it.
std::string describe_binary_file(const std::filesystem::path& path);

}  // namespace lockstep
