// How much of the exchange backward can hide, for a link or a bucket size other than the run's.
#pragma once

#include "comm/exchange/buckets.hpp"
#include "engine/record/profile.hpp"

namespace lockstep {

struct ExchangeModel {
  std::vector<LayerProfile> layers;  // in forward order
  Link link;
  int ranks = 2;
  DType type = DType::f32;
  std::optional<double> bucket_mib;
  std::vector<ParameterRange> fixed_buckets;  // if there are any, in place of that plan
  bool overlap = true;
  double backward_scale = 1;  // for a share that takes this many times as long
  double link_scale = 1;      // for a link on which each transfer does
  // For a model of which only the totals are known: its one layer's gradients become ready evenly through backward.
  bool even_gradients = false;

  double backward_ms() const;
  // Of all buckets, one after another.
  double transfer_ms() const;
  // How long after backward the last bucket arrives. They are sent in order, once complete and the link is free.
  double exposed_ms() const;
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
