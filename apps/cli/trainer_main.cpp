#include "apps/cli/trainer_main.hpp"

#include <utility>

#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {

int run_trainer_main(int argc, char** argv, const TrainerMain& body, GpuOwner owner) {
  const ProcessStart start = read_process_start();
  std::unique_ptr<RunEnding> ending;
  const auto leaves_gpu = [&] { return ending && ending->on_gpu() && owner == GpuOwner::lockstep; };
  bool has_context = true;
  // The exit would close the context too, but after the summary, and not while the files are being written.
  const auto close_context = [&] {
    if constexpr (kCudaBuilt) {
      if (leaves_gpu() && std::exchange(has_context, false)) leave_current_gpu();
    }
  };
  const auto train = [&](const World& world, const Arguments& arguments) {
    ending = body(world, arguments);
    // MPI is slow to end while files are being written. But with several ranks it may still use the context.
    if (world.size() == 1) close_context();
  };
  const auto finish = [&] {
    close_context();
    if constexpr (kCudaBuilt) {
      if (leaves_gpu()) leave_driver();
    }
    const std::unique_ptr<RunEnding> own = std::move(ending);
    if (own) own->finish(start);
  };
  return run_program(argc, argv, train, finish);
}

}  // namespace lockstep
