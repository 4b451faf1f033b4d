#pragma once

#include <deque>

#include "labs/harness/checker.hpp"
#include "labs/harness/fiber.hpp"

namespace lockstep::lab {

// Ranks that take turns on one thread: each runs until it must wait for another. So a deadlock needs no timeout. It is
// the moment at which no rank can run.
class SimulatedRanks : public Immovable {
 public:
  // `advice` ends the report of a deadlock in which no rank has returned.
  SimulatedRanks(Checker& checker, int size, std::string advice);

  int size() const { return static_cast<int>(fibers_.size()); }
  // Returns when `work` has returned on every rank.
  void run(const std::function<void(int rank)>& work);
  // Called by `rank`. It returns once another has called wake(). `what` goes on from "rank 2 waits".
  void wait(int rank, std::string what);
  void wake(int rank) { waits_.at(rank).clear(); }

 private:
  [[noreturn]] void report_deadlock();

  Checker& checker_;
  std::string advice_;
  std::deque<Fiber> fibers_;
  std::vector<std::string> waits_;  // empty for a rank that can run
};

}  // namespace lockstep::lab
