#include "engine/profile/step_reducer.hpp"

namespace lockstep {

void StepReducer::add(StepMeasurement step) {
  collected_.push_back(std::move(step));
  allreduce_done();  // MPI makes progress only when it is asked
  if (collected_.size() == kStepsAtOnce) start_allreduce();
}

const StepTotals& StepReducer::finish() {
  start_allreduce();
  finish_allreduce();
  return totals_;
}

void StepReducer::start_allreduce() {
  finish_allreduce();  // the last one, which all ranks started hundreds of steps ago
  in_flight_.swap(collected_);
  for (const StepMeasurement& step : in_flight_) {
    // The least of a negated count is the most.
    least_.insert(least_.end(),
                  {step.account[Part::exchange], -step.work.samples, -step.work.tokens, -step.work.longest});
    least_.insert(least_.end(), step.exchanges_ms.begin(), step.exchanges_ms.end());
  }
  if (world_.size() == 1 || least_.empty()) return;
  check_mpi(MPI_Iallreduce(MPI_IN_PLACE, least_.data(), static_cast<int>(least_.size()), MPI_DOUBLE, MPI_MIN,
                           world_.native(), &request_),
            "in the allreduce of step times");
}

bool StepReducer::allreduce_done() {
  int done = 1;
  if (request_ != MPI_REQUEST_NULL)
    check_mpi(MPI_Test(&request_, &done, MPI_STATUS_IGNORE), "in the allreduce of step times");
  return done != 0;
}

void StepReducer::finish_allreduce() {
  if (!allreduce_done()) wait_([this] { return allreduce_done(); });
  auto least = least_.begin();
  for (StepMeasurement& step : in_flight_) {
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
  in_flight_.clear();
  least_.clear();
}

}  // namespace lockstep
