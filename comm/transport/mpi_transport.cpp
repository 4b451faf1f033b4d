// MPI moves data only while a thread is inside one of its calls, so overlap needs a thread that polls. On the CPU that
// is the exchange stream's own. On a GPU the stream hands over to a thread of this class, because CUDA forbids its
// calls inside a host callback and a CUDA-aware MPI makes some.
#include <algorithm>
#include <optional>

#include "comm/transport/transport.hpp"
#include "comm/world/deadline.hpp"
#include "kernels/runtime/handle.hpp"
#include "kernels/runtime/worker_thread.hpp"

namespace lockstep {
namespace {

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's
void add_bf16(void* incoming, void* sums, int* count, MPI_Datatype* /*type*/) {
  const auto* from = static_cast<const BFloat16*>(incoming);
  auto* to = static_cast<BFloat16*>(sums);
  for (int i = 0; i < *count; ++i) to[i] = BFloat16::from(to[i].to_float() + from[i].to_float());
}

template <class Visit>
void for_each_piece(Matrix row, std::size_t piece_bytes, const Visit& visit) {
  const Index piece = static_cast<Index>(piece_bytes) / size_of(row.dtype);
  for (Index first = 0; first < row.cols; first += piece)
    visit(row.col_range(first, std::min(piece, row.cols - first)));
}

struct Staging : Immovable {
  static constexpr std::size_t kBytes = 32 * kMebibyte;

  explicit Staging(MemorySource& pinned) : source(pinned), memory(pinned.allocate(kBytes)) {
    if (memory == nullptr) throw std::runtime_error("no pinned host memory is left for staging gradients");
  }
  ~Staging() override { source.release(memory); }

  MemorySource& source;
  std::byte* memory;
  WorkerThread progress;
};

class MpiTransport final : public Transport {
 public:
  MpiTransport(const World& world, Device& device, double timeout_seconds)
      : world_(world.native(), world.watchdog()), timeout_seconds_(timeout_seconds + kWatchdogsLeadSeconds) {
    if (device.info().kind != DeviceKind::cpu) {
      staging_.emplace(device.pinned_memory());
      staging_->progress.submit([&device] { device.attach_thread(); }).get();
    }
    check_mpi(MPI_Op_create(add_bf16, 1, &add_bf16_), "defining a bf16 sum");
  }
  ~MpiTransport() override { HandleDeleter<MPI_Op_free>{}(&add_bf16_); }

  const char* name() const override { return "mpi"; }

  std::string library() const override {
    std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
    int length = 0;
    check_mpi(MPI_Get_library_version(text.data(), &length), "reading the version");
    return text.substr(0, std::min<std::size_t>(text.find_first_of(",\n"), length));
  }

  void all_reduce(Matrix values, Stream& stream) override {
    if (!staging_) return stream.call([this, values] { sum_on_host(values); });
    for_each_piece(values, Staging::kBytes, [&](Matrix piece) {
      const Matrix staged{staging_->memory, piece.dtype, 1, piece.cols};
      stream.copy(staged.data, piece.data, piece.bytes());
      stream.call([this, staged] { staging_->progress.submit([this, staged] { sum_on_host(staged); }).get(); });
      stream.copy(piece.data, staged.data, piece.bytes());
    });
  }

 private:
  // A piece of 1 MiB stays in the cache while it is summed, and keeps MPI's temporary buffers small.
  void sum_on_host(Matrix values) const {
    const bool bf16 = values.dtype == DType::bf16;
    for_each_piece(values, kMebibyte, [&](Matrix piece) {
      MPI_Request request = MPI_REQUEST_NULL;
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, piece.data, static_cast<int>(piece.cols), bf16 ? MPI_UINT16_T : MPI_FLOAT,
                               bf16 ? add_bf16_ : MPI_SUM, world_.native(), &request),
                "starting an allreduce");
      const auto finished = [&] {
        int done = 0;
        check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "in an allreduce");
        return done != 0;
      };
      poll_until(finished, timeout_seconds_, "the other ranks' gradients");
    });
  }

  World world_;  // its own, since the main thread uses the job's at the same time
  double timeout_seconds_;
  MPI_Op add_bf16_ = MPI_OP_NULL;
  std::optional<Staging> staging_;
};

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(const World& world, Device& device, double timeout_seconds) {
  return std::make_unique<MpiTransport>(world, device, timeout_seconds);
}

}  // namespace lockstep
