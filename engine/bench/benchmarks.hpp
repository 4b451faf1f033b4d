// What `lockstep bench` can time: the operations, and the system around them.
#pragma once

#include "engine/bench/stopwatch.hpp"
#include "kernels/cases/catalog.hpp"

namespace lockstep::bench {

// One line of results.
struct Row {
  std::string name;
  std::string version;
  std::string stage;
  std::string shape;
  std::string skipped;  // the reason, if it did not run
  Timing timing;
  std::optional<double> tflops;
  std::optional<double> gb_per_s;
  std::optional<double> bus_gb_per_s;
  std::optional<double> share_of_ceiling;
  std::optional<double> us_per_time_step;
  std::optional<double> speedup_over_library;
  std::optional<double> error;  // the worst of its results against float64, relative
};

// Fills in speedup_over_library, from the rows of `library_version` with the same stage.
void compare_with_library(std::vector<Row>& rows, const std::string& library_version);

// The sizes that matter to the operation, in words. Two sizes with the same words give the same case.
std::string describe_shape(const cases::Operation& operation, const cases::Sizes& sizes);

// Checks each version against float64, then times it. A wrong result throws.
std::vector<Row> time_operation(const cases::Operation& operation, const cases::Sizes& sizes, Stopwatch& stopwatch,
                                const Ceilings& ceilings);

// A benchmark of memory, launches, the bus or the link.
struct SystemBenchmark {
  std::string name;
  std::string summary;
  std::vector<Index> default_bytes;  // empty if it has no size
  bool needs_peers = false;
  std::function<std::vector<Row>(const Stopwatch&, Index bytes)> run;  // the caller fills in name and shape
  bool on_every_transport = false;
};

std::vector<SystemBenchmark> system_benchmarks();

// Times the allreduce that training uses, on the device's memory.
Row time_exchange(Platform& platform, Index bytes, std::optional<int> repeats);
// Times that, and then the handwritten ring and MPI's own allreduce, on the host's memory.
std::vector<Row> time_allreduces(const Stopwatch& stopwatch, Index bytes);
// Times each collective of the stopwatch's transport.
std::vector<Row> time_collectives(const Stopwatch& stopwatch, Index bytes);

}  // namespace lockstep::bench
