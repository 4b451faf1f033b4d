// Tells a slow link from a late peer, which no rank can do alone.
//
// An allreduce ends on all ranks at about the same moment. The rank that came last waited only for the transfer, so
// whatever another waited beyond that, it waited for a peer. Ranks therefore need only the least of each time, step by
// step. They trade those in the background, a few hundred steps at once, and no clocks have to agree.
#pragma once

#include <functional>

#include "comm/world/world.hpp"
#include "engine/record/profile.hpp"

namespace lockstep {

struct LedgerEntry {
  Account account;
  Index steps = 1;  // that the entry sums
  WorkProfile work;
  std::vector<double> exchanges_ms;  // as many in every entry
};

// Sums over the steps.
struct LedgerTotals {
  Account account;
  Account when_last;
  Index steps_last = 0;
  WorkProfile most_work;
  std::vector<double> transfers_ms;
};

// Every rank adds the same steps. Its memory does not grow with their number.
class Ledger : public Immovable {
 public:
  // Polls until its argument is true.
  using Waiter = std::function<void(const std::function<bool()>&)>;

  // Communicates.
  Ledger(const World& world, Waiter wait) : world_(world.native()), wait_(std::move(wait)) {}

  void add(LedgerEntry step);
  // Communicates.
  const LedgerTotals& settle();

 private:
  static constexpr std::size_t kStepsInTrade = 256;

  void start_trade();
  bool trade_done();
  void finish_trade();

  World world_;  // its own, as a trade stays open across the job's other messages
  Waiter wait_;
  std::vector<LedgerEntry> collected_;
  std::vector<LedgerEntry> traded_;
  std::vector<double> least_;
  MPI_Request trade_ = MPI_REQUEST_NULL;
  LedgerTotals totals_;
};

}  // namespace lockstep
