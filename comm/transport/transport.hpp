// A transport moves bytes between the ranks. It knows nothing of models or steps.
#pragma once

#include <algorithm>
#include <memory>

#include "comm/link/link.hpp"
#include "comm/world/world.hpp"
#include "kernels/runtime/device.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

enum class CommKind { nccl, mpi, ipc, host };

constexpr const char* name_of(CommKind kind) {
  return kind == CommKind::nccl ? "nccl" : kind == CommKind::mpi ? "mpi" : kind == CommKind::ipc ? "ipc" : "host";
}

// A rank's part of a row. The parts are equal and begin at multiples of 16 bytes, so the last may be short or empty.
inline Matrix shard_of(Matrix row, int rank, int ranks) {
  const Index size = round_up(ceil_div(row.cols, ranks), 8);
  const Index first = std::min(rank * size, row.cols);
  return row.col_range(first, std::min(size, row.cols - first));
}

// Where a part of a row begins in it.
inline Index first_column(Matrix part, Matrix row) { return (part.data - row.data) / size_of(row.dtype); }

// Each collective only queues work, in place, on one row of fp32 or bf16 in device memory; all_gather() also takes
// fp16. Every rank must queue the same sizes in the same order, and a collective must not run beside another.
class Transport : public Immovable {
 public:
  virtual const char* name() const = 0;
  // With its version.
  virtual std::string library() const { return name(); }

  // values = the sum of all ranks' values. All ranks get the same bits.
  virtual void all_reduce(Matrix values, Stream& stream) = 0;
  // The first half of an allreduce: only this rank's shard gets its sum, and the rest of the row becomes undefined.
  virtual void reduce_scatter(Matrix values, Stream& stream) = 0;
  // The second half: every shard gets the values of the rank that owns it.
  virtual void all_gather(Matrix values, Stream& stream) = 0;

  // The most of the GPU that it occupies while it waits for the link.
  virtual int multiprocessors() const { return 0; }
  // Throws if the link has failed. Does not wait.
  virtual void check() {}
  // Says that all of one more bucket of the step has been queued, for messages about a job that is stuck.
  virtual void end_bucket() {}
};

// For the CPU, and for GPUs that nothing else will serve, whose data is then staged through pinned host memory.
std::unique_ptr<Transport> make_mpi_transport(const World& world, Device& device, double timeout_seconds);

// The part of a GPU that a transport's kernel holds for as long as a collective takes.
struct Footprint {
  int multiprocessors = 0;
  bool as_cluster = false;
};

// What NCCL may take of this GPU, so that it leaves room for the backward pass that it runs beside.
//
// On Hopper a cluster of the recurrence needs nearly all of a GPC, and a single block of NCCL's there keeps it out.
// Left to itself NCCL spreads over all GPCs. As one cluster, of the largest size that it allows, it lies in only one.
inline Footprint nccl_footprint(const DeviceInfo& gpu, bool sends_little) {
  constexpr int kLargestCluster = 8;
  if (sends_little) return {1};
  const int eighth = std::max(1, gpu.multiprocessors / 8);
  return gpu.compute_capability == 90 && eighth >= kLargestCluster ? Footprint{kLargestCluster, true}
                                                                   : Footprint{eighth};
}

// Only in a CUDA build. `gpu_shared` makes NCCL accept several ranks on one GPU,
// which then talk through sockets.
std::unique_ptr<Transport> make_nccl_transport(const World& world, const DeviceInfo& gpu, Footprint footprint,
                                               bool gpu_shared);

// The transports `ipc` and `host`, for ranks on one machine. With `take_turns`, for ranks that share a GPU by time
// slices, a collective blocks the host until the others have reached it. One that cannot serve is a SharedFailure.
std::unique_ptr<Transport> make_shared_memory_transport(CommKind kind, const World& world, Device& device,
                                                        bool take_turns, double timeout_seconds);

// Its collectives hold the stream, and that part of a GPU, for as long as the link would. The values stay as they
// are.
std::unique_ptr<Transport> make_modelled_transport(const Rehearsal& rehearsal, Footprint footprint);

}  // namespace lockstep
