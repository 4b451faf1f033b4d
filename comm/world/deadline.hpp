#pragma once

#include <functional>
#include <stdexcept>
#include <string>

namespace lockstep {

class DeadlinePassed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The watchdog can say more about a stuck step than a failed poll can, so polls for a step give it this head start.
constexpr double kWatchdogsLeadSeconds = 2;
// Ranks that are all alive have at least this long to connect a transport, whatever the timeout.
constexpr int kSecondsToConnect = 60;

// Polls until `done`. After `timeout_seconds` it throws DeadlinePassed, saying what it was `waiting_for`. Time in which
// the process was suspended does not count.
void poll_until(const std::function<bool()>& done, double timeout_seconds, const std::string& waiting_for);

}  // namespace lockstep
