// Where the build put things. Only locations.cpp is compiled with these paths.
#pragma once

#include <filesystem>
#include <string>

namespace lockstep::testing {

std::filesystem::path source_folder();
std::filesystem::path fixture(const std::string& name);
std::filesystem::path programs_folder();
std::filesystem::path public_data_folder();
std::string mpirun_command();

}  // namespace lockstep::testing
