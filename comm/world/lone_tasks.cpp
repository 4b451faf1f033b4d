#include "comm/world/lone_tasks.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "comm/world/world.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

long number_in_variable(const char* name, long otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtol(value, nullptr, 10) : otherwise;
}

}  // namespace

std::string check_for_lone_tasks() {
  int ranks = 0;
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &ranks), "counting ranks");
  const long tasks = number_in_variable("SLURM_STEP_NUM_TASKS", 1);
  // mpirun starts its own daemons through srun, and an interactive shell is one task of its step.
  const bool steps_own = std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr && std::getenv("SLURM_PTY_PORT") == nullptr;
  if (ranks > 1 || tasks <= 1 || !steps_own) return "";

  const std::string trouble = fmt::format(
      "srun started {} tasks, but MPI has not joined them, so each works alone. Pass {}=pmix to srun, or start the "
      "ranks with mpirun.",
      tasks, setting::kMpi);
  if (number_in_variable("SLURM_TASK_PID", getpid()) != getpid()) return trouble;
  throw InputError(trouble + " If separate jobs are what you want, unset SLURM_STEP_NUM_TASKS.");
}

}  // namespace lockstep
