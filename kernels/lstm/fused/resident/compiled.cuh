// Picks the pair of kernels for a layer, and so compiles all that a variant has.
#pragma once

#include "kernels/lstm/fused/resident/backward.cuh"
#include "kernels/lstm/fused/resident/forward.cuh"

namespace lockstep::fused::resident {

template <class B, class Exchange>
KernelPair kernels_of(Geometry geometry) {
  using Gather = typename Exchange::template Gather<B>;
  using Scatter = typename Exchange::template Scatter<B>;
  const int blocks = blocks_of(geometry);
  return {
      Kernel{reinterpret_cast<const void*>(forward_kernel<B, Gather>),
             SharedLayout<B, ForwardShared<B>, Gather>::bytes(geometry), Gather::mailbox_bytes(blocks), B::kThreads},
      Kernel{reinterpret_cast<const void*>(backward_kernel<B, Scatter>),
             SharedLayout<B, BackwardShared<B>, Scatter>::bytes(geometry), Scatter::mailbox_bytes(blocks),
             B::kThreads}};
}

template <class F, class Exchange, int Spans = 1>
std::optional<KernelPair> choose_kernels(Geometry geometry) {
  if (spans_of(geometry) == Spans)
    return kernels_of<Build<F, Spans, false, Exchange::template kCellTeams<F, Spans>>, Exchange>(geometry);
  if constexpr (Spans * F::kPlanes < kRegisterChunks) {
    return choose_kernels<F, Exchange, Spans + 1>(geometry);
  } else if constexpr (Exchange::kServesSpilledWeights) {
    if (chunks_of(geometry) <= kMostChunks)
      return kernels_of<Build<F, Spans, true, Exchange::template kCellTeams<F, Spans>>, Exchange>(geometry);
    return std::nullopt;
  } else {
    return std::nullopt;
  }
}

}  // namespace lockstep::fused::resident
