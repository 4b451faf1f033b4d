// Tells a slow link from a late peer, which no rank can do alone.
//
// An allreduce ends on all ranks at about the same moment. The rank that came last waited only for the transfer, so
// whatever another waited beyond that, it waited for a peer. Ranks therefore need only the least of each time, step by
// step. They reduce those in the background, a few hundred steps at once, and no clocks have to agree.
#pragma once

#include <functional>

#include "comm/world/world.hpp"
#include "engine/record/profile.hpp"

namespace lockstep {

struct StepMeasurement {
  Account account;
  Index steps = 1;  // that it sums
  WorkProfile work;
  std::vector<double> exchanges_ms;  // as many for every step
};

// Sums over the steps.
struct StepTotals {
  Account account;
  Account when_last;
  Index steps_last = 0;
  WorkProfile most_work;
  std::vector<double> transfers_ms;
};

// Every rank adds the same steps. Its memory does not grow with their number.
class StepReducer : public Immovable {
 public:
  // Polls until its argument is true.
  using Waiter = std::function<void(const std::function<bool()>&)>;

  // Communicates.
  StepReducer(const World& world, Waiter wait) : world_(world.native()), wait_(std::move(wait)) {}

  void add(StepMeasurement step);
  // Communicates.
  const StepTotals& finish();

 private:
  static constexpr std::size_t kStepsAtOnce = 256;

  void start_allreduce();
  bool allreduce_done();
  void finish_allreduce();

  World world_;  // its own, as an allreduce stays open across the job's other messages
  Waiter wait_;
  std::vector<StepMeasurement> collected_;
  std::vector<StepMeasurement> in_flight_;
  std::vector<double> least_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  StepTotals totals_;
};

}  // namespace lockstep
