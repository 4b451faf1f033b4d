#include "comm/world/side_channel.hpp"

#include "comm/world/world.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep {

SideChannel::SideChannel() {
  check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &comm_), "copying a communicator");
  check_mpi(MPI_Comm_rank(comm_, &rank_), "reading the rank");
  check_mpi(MPI_Comm_size(comm_, &size_), "counting ranks");
}

// Only empty messages are sent in a job that ends in good order, so none still needs its bytes.
SideChannel::~SideChannel() {
  forget_sent();
  for (Sending& each : sending_) HandleDeleter<MPI_Request_free>{}(&each.request);
  HandleDeleter<MPI_Comm_free>{}(&comm_);
}

void SideChannel::send(int to, Kind kind, const std::string& bytes) {
  // MPI sends this much at once. The receiver of more would have to wait for a sender that may stop meanwhile.
  constexpr std::size_t kEagerBytes = 3000;
  forget_sent();
  if (kind == Kind::heartbeat && !sending_.empty()) return;
  Sending& message = sending_.emplace_back(Sending{bytes.substr(0, kEagerBytes)});
  const int status = MPI_Isend(message.bytes.data(), static_cast<int>(message.bytes.size()), MPI_CHAR, to,
                               static_cast<int>(kind), comm_, &message.request);
  if (status != MPI_SUCCESS) sending_.pop_back();
}

void SideChannel::send_to_others(Kind kind, const std::string& bytes) {
  for (int to = 0; to < size_; ++to) {
    if (to != rank_) send(to, kind, bytes);
  }
}

// A failed link looks like silence, which the watchdog already handles.
std::optional<SideChannel::Message> SideChannel::receive() {
  constexpr int kProbes = 3;  // a probe that finds nothing fetches what the next one finds
  int found = 0;
  MPI_Status status{};
  for (int probe = 0; probe < kProbes && found == 0; ++probe) {
    if (MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &found, &status) != MPI_SUCCESS) return std::nullopt;
  }
  int size = 0;
  if (found == 0 || MPI_Get_count(&status, MPI_CHAR, &size) != MPI_SUCCESS) return std::nullopt;
  Message message{status.MPI_SOURCE, static_cast<Kind>(status.MPI_TAG), std::string(size, '\0')};
  const int received =
      MPI_Recv(message.bytes.data(), size, MPI_CHAR, status.MPI_SOURCE, status.MPI_TAG, comm_, MPI_STATUS_IGNORE);
  return received == MPI_SUCCESS ? std::optional(std::move(message)) : std::nullopt;
}

void SideChannel::abort_job(int exit_status) const {
  MPI_Abort(MPI_COMM_WORLD, exit_status);
  std::_Exit(exit_status);
}

void SideChannel::forget_sent() {
  sending_.remove_if([](Sending& each) {
    int done = 0;
    return MPI_Test(&each.request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done != 0;
  });
}

}  // namespace lockstep
