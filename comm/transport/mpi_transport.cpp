// MPI moves data only while a thread is inside one of its calls, so overlap needs a thread that polls. On the CPU that
// is the exchange stream's own. On a GPU the stream hands over to a thread of this class, because CUDA forbids its
// calls inside a host callback and a CUDA-aware MPI makes some.
#include <algorithm>
#include <optional>

#include "comm/transport/transport.hpp"
#include "comm/world/deadline.hpp"
#include "kernels/rows/rows.hpp"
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

  void all_reduce(Matrix values, Stream& stream) override { run(&MpiTransport::sum_on_host, values, stream); }
  void reduce_scatter(Matrix values, Stream& stream) override { run(&MpiTransport::scatter_on_host, values, stream); }
  void all_gather(Matrix values, Stream& stream) override { run(&MpiTransport::gather_on_host, values, stream); }

 private:
  // A collective on the columns of `row` from `first` on, whose values are in host memory at `values`.
  using HostCollective = void (MpiTransport::*)(Matrix row, Index first, Matrix values);

  void run(HostCollective collective, Matrix row, Stream& stream) {
    if (!staging_) return stream.call([=, this] { (this->*collective)(row, 0, row); });
    for_each_piece(row, Staging::kBytes, [&](Matrix piece) {
      const Matrix staged{staging_->memory, piece.dtype, 1, piece.cols};
      const auto on_host = [=, this] { (this->*collective)(row, first_column(piece, row), staged); };
      stream.copy(staged.data, piece.data, piece.bytes());
      stream.call([this, on_host] { staging_->progress.submit(on_host).get(); });
      stream.copy(piece.data, staged.data, piece.bytes());
    });
  }

  // A piece of 1 MiB stays in the cache while it is summed, and keeps MPI's temporary buffers small.
  void sum_on_host(Matrix /*row*/, Index /*first*/, Matrix values) {
    const bool bf16 = values.dtype == DType::bf16;
    for_each_piece(values, kMebibyte, [&](Matrix piece) {
      MPI_Request request = MPI_REQUEST_NULL;
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, piece.data, static_cast<int>(piece.cols), bf16 ? MPI_UINT16_T : MPI_FLOAT,
                               bf16 ? add_bf16_ : MPI_SUM, world_.native(), &request),
                "starting an allreduce");
      finish({&request, 1});
    });
  }

  // Each rank sends a piece of each shard to its owner, which adds them in the order of the ranks. Open MPI's own
  // non-blocking reduce to each owner took five times as long as a whole allreduce.
  void scatter_on_host(Matrix row, Index first, Matrix values) {
    incoming_.resize(piece_bytes() * world_.size());
    for_each_round(row, first, values, [&](const std::vector<Matrix>& pieces) {
      const Matrix own = pieces[world_.rank()];
      const auto from = [&](int rank) { return rank == world_.rank() ? own.data : &incoming_[rank * piece_bytes()]; };
      std::vector<MPI_Request> requests;
      for (int rank = 0; rank < world_.size(); ++rank) {
        if (rank == world_.rank()) continue;
        const Matrix theirs = pieces[rank];
        check_mpi(MPI_Irecv(from(rank), static_cast<int>(own.bytes()), MPI_BYTE, rank, 0, world_.native(),
                            &requests.emplace_back(MPI_REQUEST_NULL)),
                  "receiving gradients");
        check_mpi(MPI_Isend(theirs.data, static_cast<int>(theirs.bytes()), MPI_BYTE, rank, 0, world_.native(),
                            &requests.emplace_back(MPI_REQUEST_NULL)),
                  "sending gradients");
      }
      finish(requests);

      // With more ranks than one addition takes, the sum so far stands in the place of the first.
      AddRows op{.sum = own};
      for (int rank = 0; rank < world_.size(); ++rank) {
        op.rows[op.count++] = from(rank);
        if (op.count < AddRows::kMostRows && rank + 1 < world_.size()) continue;
        op.sum.data = rank + 1 < world_.size() ? from(0) : own.data;
        run_on_cpu(op, 1);
        op.count = 1;
      }
    });
  }

  void gather_on_host(Matrix row, Index first, Matrix values) {
    for_each_round(row, first, values, [&](const std::vector<Matrix>& pieces) {
      std::vector<MPI_Request> requests(pieces.size(), MPI_REQUEST_NULL);
      for (int owner = 0; owner < world_.size(); ++owner) {
        check_mpi(MPI_Ibcast(pieces[owner].data, static_cast<int>(pieces[owner].bytes()), MPI_BYTE, owner,
                             world_.native(), &requests[owner]),
                  "starting an all-gather");
      }
      finish(requests);
    });
  }

  std::size_t piece_bytes() const { return round_up(std::max(kMebibyte / world_.size(), kMebibyte / 16), 64); }

  // Calls `move` with one piece of each rank's shard at a time, so that every rank sends and receives together. A piece
  // is empty if its shard has ended, or if it is not among `values`.
  template <class Move>
  void for_each_round(Matrix row, Index first, Matrix values, const Move& move) {
    const Index piece = static_cast<Index>(piece_bytes()) / size_of(row.dtype);
    const auto within_values = [&](Index column) { return std::clamp<Index>(column - first, 0, values.cols); };
    for (Index done = 0; done < shard_of(row, 0, world_.size()).cols; done += piece) {
      std::vector<Matrix> pieces;
      for (int owner = 0; owner < world_.size(); ++owner) {
        const Matrix shard = shard_of(row, owner, world_.size());
        const Index begin = within_values(first_column(shard, row) + std::min(done, shard.cols));
        const Index end = within_values(first_column(shard, row) + std::min(done + piece, shard.cols));
        pieces.push_back(values.col_range(begin, end - begin));
      }
      move(pieces);
    }
  }

  void finish(std::span<MPI_Request> requests) const {
    const auto finished = [&] {
      int done = 0;
      check_mpi(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE),
                "in a collective");
      return done != 0;
    };
    poll_until(finished, timeout_seconds_, "the other ranks' gradients");
  }

  World world_;  // its own, since the main thread uses the job's at the same time
  double timeout_seconds_;
  MPI_Op add_bf16_ = MPI_OP_NULL;
  std::vector<std::byte> incoming_;  // a piece from each rank
  std::optional<Staging> staging_;
};

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(const World& world, Device& device, double timeout_seconds) {
  return std::make_unique<MpiTransport>(world, device, timeout_seconds);
}

}  // namespace lockstep
