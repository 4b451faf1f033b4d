#pragma once

#include <string>

namespace lockstep {

// "1 rank", "2 ranks", "3 classes".
template <class Count>
std::string counted(Count count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

}  // namespace lockstep
