#include <fmt/format.h>
#include <nccl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "comm/transport/library_version.hpp"
#include "comm/transport/transport.hpp"
#include "comm/world/cores.hpp"
#include "comm/world/deadline.hpp"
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
  if (world.on_one_machine()) set("NCCL_SOCKET_IFNAME", "lo", false);
  unbind_from_cores();
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(const World& world, const DeviceInfo& gpu, Footprint footprint, bool gpu_shared)
      : rank_(world.rank()), ranks_(world.size()), blocks_(footprint.multiprocessors) {
    ncclUniqueId id{};
    world.agree([&] {
      require_nccl_to_serve(gpu);
      if (gpu_shared) pose_as_separate_hosts(world);
      if (world.is_root()) check_nccl(ncclGetUniqueId(&id), "making an id");
    });
    const std::string roots = world.gather(std::string(id.internal, sizeof id.internal)).front();
    std::memcpy(id.internal, roots.data(), sizeof id.internal);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.maxCTAs = blocks_;
    // NCCL forms clusters only if their size divides the number of its blocks.
    config.cgaClusterSize = footprint.as_cluster ? blocks_ : 0;
    if (footprint.as_cluster) config.minCTAs = blocks_;
    // The communicator blocks. A non-blocking one could be aborted, but the watchdog ends the process instead, which
    // also covers the calls into CUDA that wait behind a stuck allreduce.
    const WaitingForRanks waiting(world.watchdog(), kSecondsToConnect);
    check_nccl(ncclCommInitRankConfig(OutHandle(comm_), world.size(), id, world.rank(), &config),
               "connecting the ranks");
  }

  const char* name() const override { return "nccl"; }

  std::string library() const override { return nccl_version(); }

  // A sum, not ncclAvg: the loss has already divided by the global count, and ncclAvg is biased in bf16.
  void all_reduce(Matrix values, Stream& stream) override {
    check_nccl(ncclAllReduce(values.data, values.data, values.cols, type_of(values), ncclSum, comm_.get(),
                             as_cuda(stream).native()),
               "queueing an allreduce");
  }

  void reduce_scatter(Matrix values, Stream& stream) override {
    cudaStream_t native = as_cuda(stream).native();
    const Matrix own = shard_of(values, rank_, ranks_);
    const ncclResult_t status =
        divides_evenly(values)
            ? ncclReduceScatter(values.data, own.data, own.cols, type_of(own), ncclSum, comm_.get(), native)
            : for_each_shard(values, [&](Matrix shard, int owner) {
                return ncclReduce(shard.data, shard.data, shard.cols, type_of(shard), ncclSum, owner, comm_.get(),
                                  native);
              });
    check_nccl(status, "queueing a reduce-scatter");
  }

  void all_gather(Matrix values, Stream& stream) override {
    cudaStream_t native = as_cuda(stream).native();
    const Matrix own = shard_of(values, rank_, ranks_);
    const ncclResult_t status =
        divides_evenly(values)
            ? ncclAllGather(own.data, values.data, own.cols, type_of(own), comm_.get(), native)
            : for_each_shard(values, [&](Matrix shard, int owner) {
                return ncclBroadcast(shard.data, shard.data, shard.cols, type_of(shard), owner, comm_.get(), native);
              });
    check_nccl(status, "queueing an all-gather");
  }

  int multiprocessors() const override { return blocks_; }

  void check() override {
    ncclResult_t status = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(comm_.get(), &status), "asking for errors");
    check_nccl(status, "in a collective");
  }

 private:
  static ncclDataType_t type_of(Matrix values) {
    return values.dtype == DType::bf16 ? ncclBfloat16 : values.dtype == DType::f16 ? ncclFloat16 : ncclFloat32;
  }
  bool divides_evenly(Matrix values) const { return shard_of(values, 0, ranks_).cols * ranks_ == values.cols; }

  // NCCL's reduce-scatter and all-gather need equal shards. Otherwise a group has one collective for each owner.
  template <class Queue>
  ncclResult_t for_each_shard(Matrix values, const Queue& queue) const {
    ncclResult_t status = ncclGroupStart();
    if (status != ncclSuccess) return status;
    for (int owner = 0; owner < ranks_ && status == ncclSuccess; ++owner) {
      if (const Matrix shard = shard_of(values, owner, ranks_); shard.cols > 0) status = queue(shard, owner);
    }
    const ncclResult_t ended = ncclGroupEnd();
    return status != ncclSuccess ? status : ended;
  }

  int rank_;
  int ranks_;
  int blocks_;
  Handle<ncclComm_t, ncclCommDestroy> comm_;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const World& world, const DeviceInfo& gpu, Footprint footprint,
                                               bool gpu_shared) {
  return std::make_unique<NcclTransport>(world, gpu, footprint, gpu_shared);
}

}  // namespace lockstep
