// The ranks of a job, and the small, blocking messages between their hosts. Gradients go through a Transport instead.
#pragma once

#include <mpi.h>

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "comm/world/failure_report.hpp"
#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/device.hpp"

namespace lockstep {

class Watchdog;

void check_mpi(int status, const char* doing);

// Of a program that ends with this error.
int exit_status_of(const std::exception& error);

// Thrown on every rank at the same point, so the job can end in good order with one message.
class SharedFailure : public std::runtime_error {
 public:
  SharedFailure(const std::string& message, int status) : std::runtime_error(message), status_(status) {}
  int exit_status() const { return status_; }

 private:
  int status_;
};

// Starts and ends MPI. A program has one. Without mpirun the program is a job of one rank.
class MpiSession : public Immovable {
 public:
  MpiSession();
  ~MpiSession() override;
};

// Every rank must call the methods that communicate, in the same order.
class World : public Immovable {
 public:
  // A private copy of a communicator, whose messages cannot mix with any other's. The watchdog, if there is one,
  // puts a deadline on every call that communicates.
  explicit World(MPI_Comm parent = MPI_COMM_WORLD, Watchdog* watchdog = nullptr);
  ~World() override;

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }
  // The ranks on this machine, in order, and this rank's place among them.
  const std::vector<int>& neighbours() const { return neighbours_; }
  int local_rank() const { return local_rank_; }
  bool on_one_machine() const { return std::ssize(neighbours_) == size_; }
  MPI_Comm native() const { return comm_; }
  Clock::time_point created() const { return created_; }
  Watchdog* watchdog() const { return watchdog_; }
  // Says where this rank is, should the job get stuck there: "the checkpoint of step 40". It is empty during steps.
  void announce(const std::string& stage) const;

  // Returns each rank's bytes, in the order of the ranks.
  std::vector<std::string> gather(const std::string& own) const;
  std::vector<double> gather(std::span<const double> own) const;
  void sum(std::span<double> values) const;
  void minimum(std::span<double> values) const;
  void broadcast(std::span<std::byte> bytes) const;  // from rank 0
  // Only the two ranks named take part, and nothing happens if they are the same.
  void transfer(std::span<std::byte> bytes, int from, int to) const;
  void barrier() const;

  // Runs a piece of set-up that does not communicate. If it throws on any rank, all throw one SharedFailure, so that no
  // rank is left waiting for one that gave up.
  void agree(const std::function<void()>& set_up) const;

  // Runs work in which ranks wait for each other. One that fails alone cannot tell the others, nor safely run the
  // destructors that wait for them, so it has the watchdog, or else MPI, end the job.
  void or_abort(const std::function<void()>& work) const;

 private:
  Watchdog* watchdog_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  std::vector<int> neighbours_;
  Clock::time_point created_ = Clock::now();
};

}  // namespace lockstep
