#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "kernels/runtime/handle.hpp"

namespace lockstep::split {

// A child inherits neither end, except as one of its standard streams.
struct Pipe {
  Handle<std::FILE*, std::fclose> reader;
  Handle<std::FILE*, std::fclose> writer;
};

inline Pipe open_pipe() {
  std::array<int, 2> ends{};
  Pipe pipe;
  if (pipe2(ends.data(), O_CLOEXEC) == 0) {
    pipe.reader.reset(fdopen(ends[0], "r"));
    pipe.writer.reset(fdopen(ends[1], "w"));
  }
  if (!pipe.reader || !pipe.writer) throw std::system_error(errno, std::generic_category(), "cannot open a pipe");
  return pipe;
}

}  // namespace lockstep::split
