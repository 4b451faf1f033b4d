// The measurements of a run. The findings are a pure function of it. Times are mean ms a step.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "comm/link/link.hpp"
#include "engine/record/account.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

struct LayerProfile {
  std::string name;
  Index elements = 0;  // of the gradient buffer
  double forward_ms = 0;
  double backward_ms = 0;
  double lead_ms = 0;  // how long before the end of backward its gradients were ready
};

struct WorkProfile {
  double samples = 0;
  double tokens = 0;
  double longest = 0;
};

struct LoaderProfile {
  bool prefetched = true;
  bool drawn_on_host = false;
  double fill_ms = 0;
  double fill_cpu_ms = 0;
  double copy_call_ms = 0;
  double copied_bytes = 0;
  double padding_bytes = 0;
};

struct HostProfile {
  double queue_ms = 0;          // from a step's first launch to its last, less the driver's allocations
  double paced_ms = 0;          // of steps that the device began before the host had queued all of them
  double on_core_ms = 0;        // of the thread that queues the steps
  double other_threads_ms = 0;  // on a core: the loader's and the exchange's
  double off_core_ms = 0;       // while it was computing; only on a CPU
  double driver_calls = 0;      // allocations that went to the driver
  double allocations = 0;
};

struct MachineProfile {
  std::string host;
  std::string device;
  std::string gpu_identity;
  std::string cpu;
  double host_ghz = 0;
  int threads = 1;  // that compute, or that feed a GPU
  int cores = 1;    // that this rank may use
  int machine_cores = 1;
  int machine_ranks = 1;
  std::vector<int> sharers;  // the ranks that may use these cores
  int shared_cores = 1;      // the cores that those ranks have between them
};

struct KernelProfile {
  std::string name;
  std::string phase;
  double launches = 0;
  double ms = 0;
};

// Steps run again after training, with no exchange and no change to the weights. Zero where that was not done.
struct ReplayProfile {
  // Forward and backward of this rank's share as it was, of a fair share, and of a share `larger_by` times that.
  double own_ms = 0;
  double fair_ms = 0;
  double larger_ms = 0;
  double larger_by = 0;
  double own_tokens = 0;
  double backward_share = 0;  // of own_ms
  double optimizer_ms = 0;
  double faster_kernel_ms = 0;  // a whole step on the fastest kernel, if this run used a slower one
  std::vector<KernelProfile> kernels;
  std::string why_no_kernels;
  Account by_cupti;  // with a deep profile, each phase by CUPTI's clock: a check on the events
};

struct RankProfile {
  Account account;
  // The steps in which this rank reached the exchange last, as a mean over all steps, and their share of all steps.
  Account when_last;
  double last_share = 1;
  double hidden_exchange_ms = 0;
  double exchange_arithmetic_ms = 0;  // compression and the updates of shards, whether or not backward hid them
  double contention_ms = 0;           // the part of forward and backward that is owed to the exchange
  double first_bucket_lead_ms = 0;    // how long before the end of backward it was sent
  bool buckets_held_back = false;     // no bucket was queued before backward ended
  std::vector<LayerProfile> layers;   // in forward order
  WorkProfile work;
  LoaderProfile loader;
  HostProfile host;
  MachineProfile machine;
  ReplayProfile replay;
};

struct BucketProfile {
  double bytes = 0;  // of the allreduce that would move as many as the exchange did
  double transfer_ms = 0;
  int count = 1;  // very many buckets are timed in groups
};

// How gradients became updates, and what a forecast needs to know in order to consider the other ways.
struct ExchangeProfile {
  std::string name = "allreduce";
  int powersgd_rank = 0;
  // What PowerSGD of that rank sends in a step, whether or not this run used it. Zero if that is not known.
  double powersgd_bytes = 0;
  bool shardable = true;               // the optimizer allows it
  bool takes_multiprocessors = false;  // the transport does
  bool clips = false;  // then a sharded exchange updates and gathers the weights after backward, not beside it
  DType weight_type = DType::f32;  // in which a sharded exchange gathers the weights
};

struct MemoryPoint {
  Index step = 0;
  double live_mib = 0;
  double reserved_mib = 0;
};

using NamedTimes = std::vector<std::pair<std::string, double>>;
struct TraceProfile;

struct RunProfile {
  DeviceKind device = DeviceKind::cpu;
  std::optional<Rehearsal> rehearsal;
  Index timed_steps = 0;
  std::vector<RankProfile> ranks;  // one, in a rehearsal

  int batch = 0;
  std::optional<Index> data_samples;  // to train on; empty if the data never repeats
  double tokens = 0;                  // a step, over all ranks
  WorkProfile most_work;              // each step's largest share
  double fair_tokens = 0;             // of the largest share, if the samples were divided by length
  double repeated_share = 0;          // of the samples trained on, those that another rank had too

  ExchangeProfile exchange;
  DType gradient_type = DType::f32;
  std::vector<BucketProfile> buckets;
  double small_exchange_ms = 0;  // the allreduce of a single number

  NamedTimes startup_ms;
  NamedTimes whole_run_ms;           // see whole_run.hpp
  double background_writing_ms = 0;  // of the thread that writes the files, beside those parts
  double training_ms = 0;            // all steps, with those of the warm-up at the pace of the rest
  std::vector<MemoryPoint> memory;
  std::vector<SettingChange> faster_kernel;  // what selects one, if this run did not use the fastest

  // Only of a PyTorch job. Not all its ranks need have a trace, and its tokens are the values of the model's input.
  std::shared_ptr<const TraceProfile> trace;
  std::vector<int> rank_numbers;

  int number_of_rank(std::size_t index) const { return index < rank_numbers.size() ? rank_numbers[index] : int(index); }
  int rank_count() const { return rehearsal ? rehearsal->ranks : static_cast<int>(ranks.size()); }
  const char* work_unit() const { return most_work.longest > 1 ? "tokens" : "samples"; }
  double total_startup_ms() const;
  double total_run_ms() const;
  double transfer_ms() const;
  double gradient_bytes() const;
  int bucket_count() const;
  // The mean of each step's last rank, which is the path that sets the step's time.
  Account critical_path() const;
};

}  // namespace lockstep
