// Benchmarks of what lies around the kernels: memory, launches, the bus and the link.
#pragma once

#include "engine/bench/stopwatch.hpp"

namespace lockstep::bench {

struct SystemRig {
  Platform& platform;
  Stopwatch& stopwatch;
  std::optional<int> repeats;
};

struct SystemBenchmark {
  std::string name;
  std::string summary;
  std::vector<Index> default_bytes;  // empty if it has no size
  bool needs_peers = false;
  std::function<std::vector<Row>(const SystemRig&, Index bytes)> run;  // the caller fills in name and shape
};

std::vector<SystemBenchmark> system_benchmarks();

// Times the allreduce that training uses, on the device's memory.
Row time_exchange(Platform& platform, Index bytes, std::optional<int> repeats);
// Times that, and then the handwritten ring and MPI's own allreduce, on the host's memory.
std::vector<Row> time_allreduces(const SystemRig& rig, Index bytes);

}  // namespace lockstep::bench
