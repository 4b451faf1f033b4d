#include "comm/world/world.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "comm/world/deadline.hpp"
#include "comm/world/mpi_settings.hpp"
#include "comm/world/watchdog.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/handle.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kPiece = 64 * kMebibyte;  // MPI counts in an int, and each piece has the whole timeout

const char* message_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of host memory; choose smaller sizes"
                                                                : error.what();
}

}  // namespace

int exit_status_of(const std::exception& error) {
  return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitFailure;
}

void check_mpi(int status, const char* doing) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  if (MPI_Error_string(status, text.data(), &length) != MPI_SUCCESS) length = 0;
  throw std::runtime_error(fmt::format("MPI, {}: {}", doing, std::string_view(text.data(), length)));
}

MpiSession::MpiSession() {
  const MpiSettings settings;
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), "starting");
  if (provided < MPI_THREAD_MULTIPLE) throw std::runtime_error("this MPI was built without MPI_THREAD_MULTIPLE");
  check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "setting the error handler");
}

MpiSession::~MpiSession() {
  if (MPI_Finalize() != MPI_SUCCESS) std::fputs("lockstep: MPI did not shut down cleanly\n", stderr);
}

World::World(MPI_Comm parent, Watchdog* watchdog) : watchdog_(watchdog) {
  const WaitingForRanks waiting(watchdog_);
  check_mpi(MPI_Comm_dup(parent, &comm_), "copying a communicator");
  check_mpi(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), "setting the error handler");
  check_mpi(MPI_Comm_rank(comm_, &rank_), "reading the rank");
  check_mpi(MPI_Comm_size(comm_, &size_), "counting ranks");

  MPI_Comm machine = MPI_COMM_NULL;
  int local_size = 0;
  check_mpi(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine), "finding local ranks");
  const std::unique_ptr<MPI_Comm, HandleDeleter<MPI_Comm_free>> owner(&machine);
  check_mpi(MPI_Comm_rank(machine, &local_rank_), "finding local ranks");
  check_mpi(MPI_Comm_size(machine, &local_size), "finding local ranks");
  neighbours_.resize(local_size);
  check_mpi(MPI_Allgather(&rank_, 1, MPI_INT, neighbours_.data(), 1, MPI_INT, machine), "finding local ranks");
}

World::~World() { HandleDeleter<MPI_Comm_free>{}(&comm_); }

std::vector<std::string> World::gather(const std::string& own) const {
  const WaitingForRanks waiting(watchdog_);
  const auto own_size = static_cast<int>(own.size());
  std::vector<int> sizes(size_);
  check_mpi(MPI_Allgather(&own_size, 1, MPI_INT, sizes.data(), 1, MPI_INT, comm_), "gathering");
  std::vector<int> starts(size_);
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  std::string joined(starts.back() + sizes.back(), '\0');
  check_mpi(MPI_Allgatherv(own.data(), own_size, MPI_CHAR, joined.data(), sizes.data(), starts.data(), MPI_CHAR, comm_),
            "gathering");

  std::vector<std::string> all(size_);
  for (int rank = 0; rank < size_; ++rank) all[rank] = joined.substr(starts[rank], sizes[rank]);
  return all;
}

std::vector<double> World::gather(std::span<const double> own) const {
  const WaitingForRanks waiting(watchdog_);
  std::vector<double> all(own.size() * size_);
  const auto count = static_cast<int>(own.size());
  check_mpi(MPI_Allgather(own.data(), count, MPI_DOUBLE, all.data(), count, MPI_DOUBLE, comm_), "gathering");
  return all;
}

void World::sum(std::span<double> values) const {
  const WaitingForRanks waiting(watchdog_);
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM, comm_),
            "summing");
}

void World::minimum(std::span<double> values) const {
  const WaitingForRanks waiting(watchdog_);
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_MIN, comm_),
            "taking a minimum");
}

void World::broadcast(std::span<std::byte> bytes) const {
  for (std::size_t first = 0; first < bytes.size(); first += kPiece) {
    const WaitingForRanks waiting(watchdog_);
    const auto count = static_cast<int>(std::min(kPiece, bytes.size() - first));
    check_mpi(MPI_Bcast(bytes.data() + first, count, MPI_BYTE, 0, comm_), "broadcasting");
  }
}

void World::transfer(std::span<std::byte> bytes, int from, int to) const {
  if (from == to || (rank_ != from && rank_ != to)) return;
  for (std::size_t first = 0; first < bytes.size(); first += kPiece) {
    const WaitingForRanks waiting(watchdog_);
    const auto count = static_cast<int>(std::min(kPiece, bytes.size() - first));
    check_mpi(rank_ == from ? MPI_Send(bytes.data() + first, count, MPI_BYTE, to, 0, comm_)
                            : MPI_Recv(bytes.data() + first, count, MPI_BYTE, from, 0, comm_, MPI_STATUS_IGNORE),
              "sending to another rank");
  }
}

void World::barrier() const {
  const WaitingForRanks waiting(watchdog_);
  check_mpi(MPI_Barrier(comm_), "waiting for the other ranks");
}

void World::announce(const std::string& stage) const {
  if (watchdog_ != nullptr) watchdog_->announce(stage);
}

void World::agree(const std::function<void()>& set_up) const {
  std::string outcome;  // empty, or the exit status as one character and then the message
  try {
    set_up();
  } catch (const std::exception& error) {
    outcome = static_cast<char>(exit_status_of(error)) + std::string(message_of(error));
  }

  const std::vector<std::string> outcomes = gather(outcome);
  const auto failed = std::ranges::find_if(outcomes, [](const std::string& each) { return !each.empty(); });
  if (failed == outcomes.end()) return;
  const bool everywhere = std::ranges::count(outcomes, *failed) == size_;
  const std::string where = everywhere ? "" : fmt::format("rank {}: ", failed - outcomes.begin());
  throw SharedFailure(where + failed->substr(1), failed->front());
}

void World::or_abort(const std::function<void()>& work) const {
  try {
    work();
  } catch (const SharedFailure&) {
    throw;
  } catch (const std::exception& error) {
    if (size_ == 1) throw SharedFailure(message_of(error), exit_status_of(error));
    const Trouble trouble = dynamic_cast<const DeadlinePassed*>(&error) != nullptr ? Trouble::deadline : Trouble::error;
    if (watchdog_ != nullptr) watchdog_->fail(trouble, message_of(error), exit_status_of(error));
    fmt::print(stderr, "rank {}: {}\n", rank_, message_of(error));
    MPI_Abort(comm_, exit_status_of(error));
    std::_Exit(exit_status_of(error));
  }
}

}  // namespace lockstep
