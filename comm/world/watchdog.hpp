// Neither MPI nor NCCL ever gives up on a lost rank, and many of their calls block. So each rank has a thread that
// stays out of the training: it sends heartbeats to the next rank, and times its own rank's waits. When the rank before
// falls silent, a wait outlasts the timeout or the rank fails, it asks all ranks for their status. Every watchdog
// answers with where its rank is, and the lowest of them prints the cause and ends the job.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "comm/world/failure_report.hpp"
#include "comm/world/side_channel.hpp"
#include "comm/world/stop_signals.hpp"
#include "kernels/runtime/clock.hpp"
#include "kernels/runtime/worker_thread.hpp"

namespace lockstep {

// The oldest allreduce that has not ended, or else the next.
struct ExchangePosition {
  std::string where;
  bool waiting = false;  // the device has reached it
};

// A program has one, for the whole job. Every rank makes and destroys it at the same point.
class Watchdog : public Immovable {
 public:
  Watchdog(double timeout_seconds, StopSignals& signals, ErrorPrinter print_error);
  ~Watchdog() override;

  StopSignals& signals() const { return signals_; }

  // Where the rank is, for messages: "start-up". If that is empty, the probe says.
  void announce(std::string stage);
  // It is called on another thread, and only once the rank has been quiet for a while.
  void set_probe(std::function<ExchangePosition()> probe);

  // Ends the job. If another rank is lost, the message names that as the cause.
  [[noreturn]] void fail(Trouble trouble, const std::string& message, int exit_status);
  // Ends it with this message unless fail() soon brings a better one.
  void fail_soon(const std::string& message);

 private:
  friend class WaitingForRanks;

  void watch();
  void sleep_one_tick();
  void read_messages();
  double longest_wait_seconds() const;
  bool has_waited_too_long();
  bool has_failed();
  std::optional<ExchangePosition> ask_probe();
  RankReport own_report();
  [[noreturn]] void collect_reports_and_abort();
  int next_rank() const { return (channel_.rank() + 1) % channel_.size(); }

  double timeout_seconds_;
  StopSignals& signals_;
  ErrorPrinter print_error_;
  std::atomic<int> waits_open_ = 0;
  std::atomic<int> least_wait_seconds_ = 0;
  std::atomic<Index> waits_changed_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string stage_ = "start-up";
  RankReport failure_;
  Clock::time_point failed_at_;
  bool closing_ = false;

  std::mutex probe_mutex_;
  std::function<ExchangePosition()> probe_;
  std::optional<WorkerThread> prober_;  // since a call into a stuck driver may never return

  // Only the watchdog's thread uses these. Its times are seconds in which it was awake, so a job may be suspended for
  // any time.
  SideChannel channel_;
  Clock::time_point woke_ = Clock::now();
  double now_ = 0;
  double heard_at_ = 0;
  double active_at_ = 0;
  double stuck_at_ = 0;
  std::string stuck_where_;
  Index changes_seen_ = 0;
  bool said_goodbye_ = false;
  bool heard_goodbye_ = false;
  bool collecting_reports_ = false;
  bool cause_printed_ = false;
  std::vector<std::optional<RankReport>> reports_;
  std::thread thread_;
};

// Marks a call that blocks until other ranks take part. One that is slow by itself may have `least_seconds`, even if
// the timeout is shorter; a rank that falls silent meanwhile is noticed as soon as ever.
class WaitingForRanks : public Immovable {
 public:
  explicit WaitingForRanks(Watchdog* watchdog, int least_seconds = 0)
      : watchdog_(watchdog), least_seconds_(least_seconds) {
    count(1);
  }
  ~WaitingForRanks() override { count(-1); }

 private:
  void count(int change) {
    if (watchdog_ == nullptr) return;
    watchdog_->least_wait_seconds_ += change * least_seconds_;
    watchdog_->waits_open_ += change;
    ++watchdog_->waits_changed_;
  }

  Watchdog* watchdog_;
  int least_seconds_;
};

}  // namespace lockstep
