#include "comm/transport/ring_allreduce.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "comm/world/deadline.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

// A send or a receive in flight.
class Transfer : public Immovable {
 public:
  // After a failure, a late message must not land in memory that has since been freed.
  ~Transfer() override {
    if (request_ != MPI_REQUEST_NULL && MPI_Cancel(&request_) == MPI_SUCCESS) MPI_Request_free(&request_);
  }

  MPI_Request* request() { return &request_; }

  MPI_Status wait(double timeout_seconds, const std::string& waiting_for) {
    MPI_Status status{};
    const auto finished = [&] {
      int done = 0;
      check_mpi(MPI_Test(&request_, &done, &status), "in the ring");
      return done != 0;
    };
    poll_until(finished, timeout_seconds, waiting_for);
    return status;
  }

 private:
  MPI_Request request_ = MPI_REQUEST_NULL;
};

}  // namespace

void RingAllreduce::sum(std::span<float> values) {
  const int rank = ring_.rank();
  const int turns = ring_.size() - 1;

  // Reduce-scatter. Chunk c sets out from rank c, and each rank that it reaches adds its own values and passes it on.
  for (int turn = 0; turn < turns; ++turn) {
    const std::span<float> sums = chunk(values, rank - turn - 1);
    if (received_.size() < sums.size()) received_.resize(sums.size());
    pass_on(chunk(values, rank - turn), std::span(received_).first(sums.size()));
    std::transform(sums.begin(), sums.end(), received_.begin(), sums.begin(), std::plus{});
  }

  // Allgather. This rank now has the whole sum of chunk rank + 1. The chunks go round once more, and are only copied.
  for (int turn = 0; turn < turns; ++turn) pass_on(chunk(values, rank + 1 - turn), chunk(values, rank - turn));
}

// Numbers wrap round the ring. Chunks differ in size by at most one, and some are empty if ranks outnumber values.
std::span<float> RingAllreduce::chunk(std::span<float> values, int number) const {
  const std::size_t ranks = ring_.size();
  const std::size_t place = (number + ring_.size()) % ring_.size();
  const std::size_t begin = values.size() * place / ranks;
  return values.subspan(begin, values.size() * (place + 1) / ranks - begin);
}

// Both transfers start before either is waited for. If every rank first waited for its send, and the message were too
// large for MPI to buffer, none would ever reach its receive.
void RingAllreduce::pass_on(std::span<const float> outgoing, std::span<float> incoming) const {
  if (std::max(outgoing.size(), incoming.size()) > std::numeric_limits<int>::max()) {
    throw InputError("MPI cannot send a chunk of 2^31 values or more; sum them in pieces");
  }
  const int next = (ring_.rank() + 1) % ring_.size();
  const int previous = (ring_.rank() + ring_.size() - 1) % ring_.size();
  const auto expected = static_cast<int>(incoming.size());
  Transfer receive;
  Transfer send;
  check_mpi(MPI_Irecv(incoming.data(), expected, MPI_FLOAT, previous, 0, ring_.native(), receive.request()),
            "receiving in the ring");
  check_mpi(
      MPI_Isend(outgoing.data(), static_cast<int>(outgoing.size()), MPI_FLOAT, next, 0, ring_.native(), send.request()),
      "sending in the ring");
  const MPI_Status arrived = receive.wait(timeout_seconds_, fmt::format("a chunk from rank {}", previous));
  send.wait(timeout_seconds_, fmt::format("rank {} to take a chunk", next));

  int count = 0;
  check_mpi(MPI_Get_count(&arrived, MPI_FLOAT, &count), "in the ring");
  require(count == expected, "all ranks of a ring sum equally many values");
}

}  // namespace lockstep
