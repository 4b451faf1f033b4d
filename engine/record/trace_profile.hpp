// What PyTorch's traces tell beyond a RunProfile, and what they leave open. Times are mean ms a step.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

// What `lockstep record` adds to a trace.
struct RecorderFacts {
  std::string version;  // of PyTorch
  std::string host;
  std::string gpu;  // its identity
  std::optional<double> unprofiled_step_ms;
  std::string batch_digest;  // of the model's inputs in one step
  int loader_workers = 0;
  // The script's lines, by what they do: make, loader, copy, model, read, synchronize or empty_cache.
  std::map<std::string, std::string> lines;
};

// The operator that takes most of some kind of time.
struct Origin {
  std::string name;
  std::string function;  // of the script, if the trace has stacks
};

enum class InputSource { script, loader, loader_workers };

struct TracedRank {
  // Of the whole file. A CPU has neither, and the second needs NCCL.
  std::optional<double> idle_percent;
  std::optional<double> overlap_percent;

  // The host's time. These do not overlap. `dispatch_ms` is the rest: Python, operators and launches.
  double input_ms = 0;
  double copy_ms = 0;
  double allocator_ms = 0;
  double wait_ms = 0;  // for a GPU that is busy
  double dispatch_ms = 0;
  double python_ms = 0;     // the part of dispatch in long stretches outside any operator
  double copy_wait_ms = 0;  // the part of the wait in copies of the batch
  double waits = 0;
  InputSource input_source = InputSource::script;
  Origin input;
  Origin wait;
  bool copies_are_pageable = false;

  double launches = 0;
  double kernels = 0;    // with the copies and memsets within the GPU
  double kernel_ms = 0;  // without the pauses between them
  int gpus = 0;          // that the process used

  double collective_ms = 0;
  double unawaited_exchange_ms = 0;  // exposed, but the host had nothing more for the GPU anyway
  double caused_wait_ms = 0;         // how long the mean other rank waited in collectives that this one joined last
  double late_start_ms = 0;          // into the first step, after the earliest rank

  double estimated_overhead_ms = 0;  // of the host's time
  RecorderFacts recorder;
};

enum class StepBounds { markers, optimizer, whole_trace };

struct TraceProfile {
  std::vector<TracedRank> ranks;  // as those of the RunProfile
  int world_size = 1;
  std::string backend;
  StepBounds step_bounds = StepBounds::markers;
  bool has_host_events = true;
  bool has_shapes = false;
  bool has_stacks = false;
  bool has_graphs = false;
  bool uses_ddp = false;
  bool uses_data_parallel = false;

  bool has_collectives = false;
  bool has_message_sizes = false;
  bool sums_during_backward = false;
  double matched_share = 0;           // of the time in collectives, that of those found on every rank of their group
  double summed_passes = 0;           // backward passes with an allreduce, for each update
  double other_transfer_ms = 0;       // of collectives that are not allreduces
  std::vector<std::string> left_out;  // a sentence for each thing that the reader did not use

  bool has_all_ranks() const { return static_cast<int>(ranks.size()) == world_size; }
  // Only then can a slow link be told from a late rank.
  bool waits_are_known() const { return !has_collectives || (has_all_ranks() && matched_share >= 0.8); }
};

}  // namespace lockstep
