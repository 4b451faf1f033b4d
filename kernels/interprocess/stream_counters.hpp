// Lets the CUDA streams of different processes wait for each other, by means of counters in shared host memory.
#pragma once

#include <cstdint>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// The GPU's front end does the waiting, so it takes no multiprocessor, as a kernel that spun would. Counters may wrap
// round. Each address is one that the device can use.
class StreamCounters : public Immovable {
 public:
  // Sets the counter once the stream's earlier work is done and visible to others.
  virtual void set(std::uint32_t* counter, std::uint32_t value, Stream& stream) = 0;
  // Holds the stream until the counter has reached the value.
  virtual void await(std::uint32_t* counter, std::uint32_t value, Stream& stream) = 0;
};

// Only in a CUDA build.
std::unique_ptr<StreamCounters> make_gpu_counters();

}  // namespace lockstep
