// What a job computes on each of its ranks, apart from any link. It is either rehearsed or derived from a few figures.
#pragma once

#include <map>

#include "engine/forecast/projection.hpp"
#include "engine/forecast/scaling.hpp"

namespace lockstep {

struct Workload {
  double alone_ms = 0;       // the step on one rank
  std::optional<int> batch;  // of that step
  std::optional<Index> data_samples;
  ExchangeModel exchange;  // the job's own, without the link and the ranks; each share has its own layers
  bool on_gpu = true;
  bool rehearsed = true;
  bool of_pytorch = false;               // then advice is in its terms
  RehearsedShare pair;                   // of two ranks at that batch, or with a sample each if it has only one
  std::map<int, RehearsedShare> strong;  // by the number of ranks that divide the batch
  RehearsedShare weak;                   // all that the one rank had
  std::vector<RehearsedShare> larger;    // they show where the device fills up
  std::vector<std::string> notes;
};

// Runs each share once, over a free link. `ranks` are rising.
Workload rehearse_workload(ScalableJob& job, const RunRecord& alone, const std::vector<int>& ranks);

// A step of any model on one GPU.
struct StepFigures {
  double forward_ms = 0;
  double backward_ms = 0;
  double optimizer_ms = 0;
  double gradient_mib = 0;  // in fp32
  std::optional<int> batch;
  ExchangeKind exchange = ExchangeKind::allreduce;
  DType gradient_type = DType::f32;
  ExchangeProfile traits;
};

// Takes forward and backward to follow the share, and the gradients to become ready evenly through backward.
Workload workload_of(const StepFigures& figures, const std::vector<int>& ranks);

// From the step of a PyTorch job's rank, without its exchange and the profiler's overhead. `gradient_mib` stands in for
// the gradients' sizes. If neither it nor the trace gives them, that is an InputError.
Workload traced_workload(const RunRecord& run, std::optional<double> gradient_mib, const std::vector<int>& ranks);

}  // namespace lockstep
