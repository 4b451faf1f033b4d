#pragma once

#include <functional>
#include <string>

namespace lockstep {

// Polls until `done`. Neither MPI nor NCCL ever gives up on a lost rank, so every wait that another rank can hold up
// goes through here. After `timeout_seconds` it throws, saying what it was `waiting_for`.
void poll_until(const std::function<bool()>& done, double timeout_seconds, const std::string& waiting_for);

}  // namespace lockstep
