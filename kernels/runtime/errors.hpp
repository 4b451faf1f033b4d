#pragma once

#include <stdexcept>
#include <string>

namespace lockstep {

// An error that the user can correct, such as a bad setting, file or shape. Programs exit with status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Guards a function's contract. A failure is a bug in the caller.
inline void require(bool holds, const char* contract) {
  if (!holds) throw std::logic_error(std::string("broken contract: ") + contract);
}

}  // namespace lockstep
