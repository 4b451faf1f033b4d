#include "apps/common/program.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "kernels/runtime/build_config.hpp"

namespace lockstep {

int run_program(int argc, char** argv, const std::function<void(const World&, const Arguments&)>& body) {
  const auto report = [](const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, error.what());
  };
  try {
    const MpiSession session;
    const World world;
    try {
      world.or_abort([&] { body(world, Arguments(argv + 1, argv + argc)); });
      return 0;
    } catch (const SharedFailure& failure) {
      if (world.is_root()) report(failure);
      world.barrier();  // mpirun kills every rank as soon as one exits with an error, and the message must be out
      return failure.exit_status();
    }
  } catch (const std::exception& error) {
    report(error);
    return kExitFailure;
  }
}

std::string version_line() {
  return std::string("Lockstep ") + kVersion + (kCudaBuilt ? " (CUDA and CPU)" : " (CPU only)");
}

void print_now(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to the standard output");
  }
}

}  // namespace lockstep
