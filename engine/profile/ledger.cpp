#include "engine/profile/ledger.hpp"

namespace lockstep {

void Ledger::add(LedgerEntry step) {
  collected_.push_back(std::move(step));
  trade_done();  // MPI makes progress only when it is asked
  if (collected_.size() == kStepsInTrade) start_trade();
}

const LedgerTotals& Ledger::settle() {
  start_trade();
  finish_trade();
  return totals_;
}

void Ledger::start_trade() {
  finish_trade();  // the last one, which all ranks started hundreds of steps ago
  traded_.swap(collected_);
  for (const LedgerEntry& step : traded_) {
    // The least of a negated count is the most.
    least_.insert(least_.end(),
                  {step.account[Part::exchange], -step.work.samples, -step.work.tokens, -step.work.longest});
    least_.insert(least_.end(), step.exchanges_ms.begin(), step.exchanges_ms.end());
  }
  if (world_.size() == 1 || least_.empty()) return;
  check_mpi(MPI_Iallreduce(MPI_IN_PLACE, least_.data(), static_cast<int>(least_.size()), MPI_DOUBLE, MPI_MIN,
                           world_.native(), &trade_),
            "trading step times");
}

bool Ledger::trade_done() {
  int done = 1;
  if (trade_ != MPI_REQUEST_NULL) check_mpi(MPI_Test(&trade_, &done, MPI_STATUS_IGNORE), "trading step times");
  return done != 0;
}

void Ledger::finish_trade() {
  if (!trade_done()) wait_([this] { return trade_done(); });
  auto least = least_.begin();
  for (LedgerEntry& step : traded_) {
    Account& account = step.account;
    account[Part::peer_wait] = account[Part::exchange] - *least;
    account[Part::exchange] = *least++;
    totals_.account.add(account);
    if (account[Part::peer_wait] == 0) totals_.when_last.add(account);

    for (double* most : {&totals_.most_work.samples, &totals_.most_work.tokens, &totals_.most_work.longest})
      *most -= *least++;
    totals_.transfers_ms.resize(step.exchanges_ms.size());
    for (double& transfer : totals_.transfers_ms) transfer += *least++;
    totals_.steps_last += account[Part::peer_wait] == 0 ? step.steps : 0;
  }
  traded_.clear();
  least_.clear();
}

}  // namespace lockstep
