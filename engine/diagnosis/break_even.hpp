#pragma once

#include <algorithm>
#include <optional>
#include <vector>

namespace lockstep {

// The first of the rising sizes from which `wins` holds for all the rest. The search starts at the top, because where
// compute is flat a small size can win by noise.
template <class Size, class Wins>
std::optional<Size> break_even(const std::vector<Size>& rising, const Wins& wins) {
  const auto last_loss = std::find_if_not(rising.rbegin(), rising.rend(), wins);
  return last_loss == rising.rbegin() ? std::nullopt : std::optional(*last_loss.base());
}

}  // namespace lockstep
