#pragma once

#include <cerrno>
#include <system_error>

namespace lockstep {

// For a call that sets errno. On failure, this throws an error that has `doing` and the system's reason.
inline void check_call(bool succeeded, const char* doing) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), doing);
}

}  // namespace lockstep
