#include "labs/harness/simulated_ranks.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::lab {

SimulatedRanks::SimulatedRanks(Checker& checker, int size, std::string advice)
    : checker_(checker), advice_(std::move(advice)), waits_(size) {
  constexpr std::size_t kUsualStack = 8 * kMebibyte;
  for (int rank = 0; rank < size; ++rank) fibers_.emplace_back(kUsualStack);
}

void SimulatedRanks::run(const std::function<void(int rank)>& work) {
  for (int rank = 0; rank < size(); ++rank) fibers_[rank].assign([&work, rank] { work(rank); });
  while (!std::ranges::all_of(fibers_, &Fiber::ended)) {
    bool any_ran = false;
    for (int rank = 0; rank < size(); ++rank) {
      if (fibers_[rank].ended() || !waits_[rank].empty()) continue;
      any_ran = true;
      try {
        fibers_[rank].resume();
      } catch (...) {
        checker_.fail_by_exception(fmt::format("Rank {}", rank));
      }
    }
    if (!any_ran) report_deadlock();
  }
}

void SimulatedRanks::wait(int rank, std::string what) {
  waits_.at(rank) = std::move(what);
  fibers_[rank].pause();
}

void SimulatedRanks::report_deadlock() {
  std::string lines;
  for (int rank = 0; rank < size(); ++rank)
    lines += fmt::format("  rank {} {}\n", rank, fibers_[rank].ended() ? "has returned" : "waits " + waits_[rank]);
  checker_.fail(
      "Deadlock: no rank can go on.\n{}{}", lines,
      std::ranges::any_of(fibers_, &Fiber::ended)
          ? "A rank that has returned makes no more calls. Do all ranks make the calls that the others expect?"
          : advice_);
}

}  // namespace lockstep::lab
