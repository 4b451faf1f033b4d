#include "apps/cli/trainer_main.hpp"

#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep {

int run_trainer_main(int argc, char** argv, const TrainerMain& body, GpuOwner owner) {
  const ProcessStart start = read_process_start();
  std::unique_ptr<RunEnding> ending;
  const auto train = [&](const World& world, const Arguments& arguments) { ending = body(world, arguments); };
  const auto finish = [&] {
    const std::unique_ptr<RunEnding> own = std::move(ending);
    if (!own) return;
    // The exit would close the context too, but after the summary, and not while the files are being written.
    if constexpr (kCudaBuilt) {
      if (own->on_gpu() && owner == GpuOwner::lockstep) {
        leave_current_gpu();
        leave_driver();
      }
    }
    own->finish(start);
  };
  return run_program(argc, argv, train, finish);
}

}  // namespace lockstep
