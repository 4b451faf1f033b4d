#include "comm/world/mpi_settings.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "kernels/runtime/handle.hpp"
#include "kernels/runtime/system_call.hpp"

namespace lockstep {
namespace {

bool has_launcher() {
  constexpr std::array kSetByLaunchers{"PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_ID", "ALPS_APP_PE"};
  return std::ranges::any_of(kSetByLaunchers, [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

MpiSettings::MpiSettings() {
  // Without mpirun, Open MPI would start a daemon for spawning processes, which is slow and fails where ssh is absent.
  set_by_default("OMPI_MCA_ess_singleton_isolated", "1");
  if (has_launcher()) return;
  // A job of one rank needs no network and no map of the hardware. Looking for those takes most of MPI's start: some
  // network libraries sleep as they load, and hwloc's plug-ins open every GPU through OpenCL.
  set_by_default("OMPI_MCA_pml", "ob1");
  set_by_default("OMPI_MCA_btl", "self");
  set_by_default("HWLOC_COMPONENTS", "no_os,stop");
  set_by_default("HWLOC_PLUGINS_PATH", "");
}

MpiSettings::~MpiSettings() { std::ranges::for_each(added_, HandleDeleter<unsetenv>{}); }

void MpiSettings::set_by_default(const char* name, const char* value) {
  if (std::getenv(name) != nullptr) return;
  check_call(setenv(name, value, 0) == 0, "setting the environment");
  added_.push_back(name);
}

}  // namespace lockstep
