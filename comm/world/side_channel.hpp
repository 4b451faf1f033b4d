// Short messages between the ranks' watchdogs, on a communicator of their own. No call waits for another rank.
#pragma once

#include <mpi.h>

#include <list>
#include <optional>
#include <string>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// Only one thread may use it.
class SideChannel : public Immovable {
 public:
  enum class Kind { heartbeat, goodbye, report, cause_printed };
  struct Message {
    int from = 0;
    Kind kind = Kind::heartbeat;
    std::string bytes;
  };

  SideChannel();  // every rank takes part
  ~SideChannel() override;

  int rank() const { return rank_; }
  int size() const { return size_; }

  // A message to a rank that is gone is dropped, and so is a heartbeat while earlier messages have not left.
  void send(int to, Kind kind, const std::string& bytes = "");
  void send_to_others(Kind kind, const std::string& bytes = "");
  std::optional<Message> receive();

  [[noreturn]] void abort_job(int exit_status) const;

 private:
  struct Sending {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void forget_sent();

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::list<Sending> sending_;
};

}  // namespace lockstep
