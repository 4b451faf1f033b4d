#include "engine/run/rank_poll.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace lockstep {

Requests RankPoll::take(Index step, Requests own) {
  constexpr double kMsBetweenPolls = 100;
  constexpr double kMostGrowth = 2;  // the first steps are only queued, so they seem to take no time
  const Clock::time_point before = std::exchange(last_time_, Clock::now());
  const auto steps = static_cast<double>(step - std::exchange(last_step_, step));
  const double interval = steps * std::min(kMsBetweenPolls / ms_between(before, last_time_), kMostGrowth);

  std::array votes{own.stop ? 0.0 : 1.0, own.checkpoint ? 0.0 : 1.0, interval};
  world_.minimum(votes);
  interval_ = std::max<Index>(1, static_cast<Index>(votes[2]));
  return {.stop = votes[0] == 0, .checkpoint = votes[1] == 0};
}

}  // namespace lockstep
