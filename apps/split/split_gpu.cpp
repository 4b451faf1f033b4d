#include "apps/split/split_gpu.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "apps/split/mps_keeper.hpp"
#include "apps/split/pipe.hpp"
#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"

namespace lockstep::split {
namespace {

constexpr const char* kVisibleGpus = "CUDA_VISIBLE_DEVICES";
constexpr const char* kShare = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";

}  // namespace

// A number would not do, since the daemon numbers its GPUs anew for its clients.
std::string find_gpu_to_split() {
  const char* setting = std::getenv(kVisibleGpus);
  const std::string visible = setting != nullptr ? setting : "";
  if (visible.starts_with("GPU-") || visible.starts_with("MIG-")) return visible.substr(0, visible.find(','));

  const GpuCensus gpus = count_gpus();
  if constexpr (kCudaBuilt) {
    if (gpus.count > 0) {
      const GpuCard card = read_gpu_card(0);
      if (card.compute_capability < 70)
        throw InputError(fmt::format("{} cannot be split: that takes a Volta or later GPU", card.name));
      const std::string_view hex = card.identity;
      return fmt::format("GPU-{}-{}-{}-{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 4), hex.substr(16, 4),
                         hex.substr(20));
    }
  }
  throw InputError(fmt::format("there is no GPU to split: {}; for ranks on the CPU, use mpirun", gpus.why_none));
}

SplitGpu::SplitGpu(std::string uuid, int parts) : uuid_(std::move(uuid)), parts_(parts) {
  if (!diagnose::find_program(kMpsControl)) {
    throw InputError(
        fmt::format("splitting a GPU needs {}, which is not on the PATH. It comes with NVIDIA's Linux driver, in the "
                    "package nvidia-compute-utils on Ubuntu and nvidia-cuda-mps on Debian",
                    kMpsControl));
  }
  Pipe input = open_pipe();
  Pipe output = open_pipe();
  // A share that the daemon itself was started with would be the most that any client could have.
  keeper_.emplace(std::vector<std::string>{"/proc/self/exe", kKeeperCommand},
                  diagnose::ChildOptions{.environment = {{kVisibleGpus, uuid_}, {kShare, std::nullopt}},
                                         .input = fileno(input.reader.get()),
                                         .output = fileno(output.writer.get()),
                                         .errors = STDERR_FILENO,
                                         .detached = true});
  keeper_input_ = std::move(input.writer);
  output.writer.reset();
  std::string answer;
  for (int byte = 0; (byte = std::fgetc(output.reader.get())) > 0;) answer += static_cast<char>(byte);
  if (!answer.starts_with('/')) throw std::runtime_error("the MPS daemon did not start: " + answer);
  folder_ = answer;
}

SplitGpu::~SplitGpu() {
  keeper_input_.reset();
  try {
    if (keeper_) keeper_->wait();
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "lockstep: waiting for the MPS daemon: %s\n", error.what());
  }
}

diagnose::EnvironmentChanges SplitGpu::environment() const {
  diagnose::EnvironmentChanges changes = mps_folders(folder_);
  changes[kVisibleGpus] = uuid_;
  changes[kShare] = fmt::format("{:g}", std::floor(10000.0 / parts_) / 100);
  // A client of MPS gets fewer hardware queues than a plain process. Streams that share one wait for each other, and
  // backward would then stop behind an exchange that waits for another rank.
  changes["CUDA_DEVICE_MAX_CONNECTIONS"] = "8";
  return changes;
}

std::string SplitGpu::logged_failures() const {
  std::string failures;
  for (const char* name : {"control.log", "server.log"}) {
    std::ifstream log(folder_ / kLogFolder / name);
    for (std::string line; std::getline(log, line);) {
      if (strcasestr(line.c_str(), "failed to start") != nullptr) failures += "\n" + line;
    }
  }
  return failures;
}

}  // namespace lockstep::split
