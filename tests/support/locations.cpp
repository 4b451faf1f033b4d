#include "tests/support/locations.hpp"

namespace lockstep::testing {

std::filesystem::path source_folder() { return LOCKSTEP_SOURCE; }
std::filesystem::path fixture(const std::string& name) { return source_folder() / "tests/fixtures" / name; }
std::filesystem::path programs_folder() { return LOCKSTEP_PROGRAMS; }
std::filesystem::path public_data_folder() { return LOCKSTEP_DATA; }
std::string mpirun_command() { return LOCKSTEP_MPIRUN; }

}  // namespace lockstep::testing
