#include <fmt/format.h>
#include <nccl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "comm/transport/library_version.hpp"
#include "comm/transport/transport.hpp"
#include "comm/world/cores.hpp"
#include "comm/world/watchdog.hpp"
#include "kernels/runtime/cuda_stream.hpp"
#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/probe/compatibility.hpp"

namespace lockstep {
namespace {

void check_nccl(ncclResult_t status, const char* doing) {
  if (status == ncclSuccess) return;
  const std::string cause = fmt::format("{}. {}", ncclGetErrorString(status), ncclGetLastError(nullptr));
  throw std::runtime_error(fmt::format("NCCL, {}: {}{}", doing, cause, advice_for_nccl_error(cause)));
}

// NCCL refuses two ranks on one GPU of one host. So each rank claims to be a host of its own, and they talk through
// sockets. The threads that serve those sockets spin, and need more than the one core that mpirun binds a rank to.
void pose_as_separate_hosts(const World& world) {
  const auto set = [](const char* name, const std::string& value, bool replace) {
    if (setenv(name, value.c_str(), replace ? 1 : 0) != 0) throw std::runtime_error(fmt::format("cannot set {}", name));
  };
  set("NCCL_HOSTID", fmt::format("lockstep-rank-{}", world.rank()), true);
  set("NCCL_IB_DISABLE", "1", false);
  set("NCCL_RAS_ENABLE", "0", false);
  if (std::ssize(world.neighbours()) == world.size()) set("NCCL_SOCKET_IFNAME", "lo", false);
  unbind_from_cores();
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(const World& world, const DeviceInfo& gpu, bool gpu_shared) {
    ncclUniqueId id{};
    world.agree([&] {
      require_nccl_to_serve(gpu);
      if (gpu_shared) pose_as_separate_hosts(world);
      if (world.is_root()) check_nccl(ncclGetUniqueId(&id), "making an id");
    });
    const std::string roots = world.gather(std::string(id.internal, sizeof id.internal)).front();
    std::memcpy(id.internal, roots.data(), sizeof id.internal);

    // An eighth of the smallest GPU, so that the exchange leaves room for the backward pass that it runs beside.
    std::array<double, 1> smallest{static_cast<double>(gpu.multiprocessors)};
    world.minimum(smallest);
    blocks_ = std::max(1, static_cast<int>(smallest[0]) / 8);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.maxCTAs = blocks_;
    // The communicator blocks. A non-blocking one could be aborted, but the watchdog ends the process instead, which
    // also covers the calls into CUDA that wait behind a stuck allreduce.
    constexpr int kSecondsToConnect = 60;
    const WaitingForRanks waiting(world.watchdog(), kSecondsToConnect);
    check_nccl(ncclCommInitRankConfig(OutHandle(comm_), world.size(), id, world.rank(), &config),
               "connecting the ranks");
  }

  const char* name() const override { return "nccl"; }

  std::string library() const override { return nccl_version(); }

  // A sum, not ncclAvg: the loss has already divided by the global count, and ncclAvg is biased in bf16.
  void all_reduce(Matrix values, Stream& stream) override {
    const ncclDataType_t type = values.dtype == DType::bf16 ? ncclBfloat16 : ncclFloat32;
    check_nccl(
        ncclAllReduce(values.data, values.data, values.cols, type, ncclSum, comm_.get(), as_cuda(stream).native()),
        "queueing an allreduce");
  }

  int multiprocessors() const override { return blocks_; }

  void check() override {
    ncclResult_t status = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(comm_.get(), &status), "asking for errors");
    check_nccl(status, "in an allreduce");
  }

 private:
  int blocks_ = 0;
  Handle<ncclComm_t, ncclCommDestroy> comm_;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const World& world, const DeviceInfo& gpu, bool gpu_shared) {
  return std::make_unique<NcclTransport>(world, gpu, gpu_shared);
}

}  // namespace lockstep
