// What the exchange adds to a step, for a link, a bucket size or an exchange other than the run's.
#pragma once

#include "comm/exchange/exchange.hpp"
#include "engine/record/profile.hpp"

namespace lockstep {

struct ExchangeModel {
  std::vector<LayerProfile> layers;  // in forward order
  Link link;
  int ranks = 2;
  ExchangeKind kind = ExchangeKind::allreduce;
  ExchangeProfile traits;  // its name is that of the job's own exchange, whatever `kind` is
  DType type = DType::f32;
  std::optional<double> bucket_mib;
  std::vector<ParameterRange> fixed_buckets;  // if there are any, in place of that plan
  bool overlap = true;
  double backward_scale = 1;  // for a share that takes this many times as long
  double link_scale = 1;      // for a link on which each transfer does
  // For a model of which only the totals are known: its one layer's gradients become ready evenly through backward.
  bool even_gradients = false;
  double optimizer_ms = 0;               // of all the weights
  std::optional<double> compression_ms;  // PowerSGD's arithmetic, if it was measured
  double contention = 0;                 // what backward loses for each ms of transfer beside it

  // Takes the kind, the types and the cost of the update from a run.
  void describe(const RunProfile& run, const RankProfile& rank);

  Index elements() const;
  double backward_ms() const;
  // Of all buckets, one after another.
  double transfer_ms() const;
  // How long after backward the last bucket arrives. They are sent in order, once complete and the link is free.
  double exposed_ms() const;
  // The optimizer and the compression. Where they run beside backward they slow it, so none of this counts as hidden.
  double update_ms() const;
  // The exposed transfer, the contention and the update: all that a step takes beyond undisturbed passes.
  double added_ms() const;
  // The size that exposes least. Empty unless one is clearly better than the default.
  std::optional<double> best_bucket_mib() const;
};

// Compute time as a fixed part and a part that grows with the share, in units of the share that was measured.
struct ComputeLine {
  double fixed_ms = 0;
  double per_share_ms = 0;

  double at(double shares) const { return fixed_ms + per_share_ms * shares; }
  // Through (1, ms) and (larger_by, larger_ms).
  static ComputeLine through(double ms, double larger_by, double larger_ms);
};

}  // namespace lockstep
