// What the host needs to know of the compiled kernels that keep W_hh on chip.
#pragma once

#include <array>
#include <optional>

#include "kernels/lstm/fused/recurrence.hpp"
#include "kernels/lstm/fused/resident/plan.hpp"

namespace lockstep::fused::resident {

// `weights` is W_hh, [gate_cols, padded] and aligned to 16 bytes. `scratch` holds the mailboxes, zeroed.
struct Arguments : RecurrenceArguments {
  Wave wave;
};

struct Kernel {
  const void* function = nullptr;
  std::size_t shared_bytes = 0;
  std::size_t mailbox_bytes = 0;  // of one of a tile's two
  int threads = 0;
};

using KernelPair = std::array<Kernel, 2>;  // by Pass

// Each is empty for a layer that is too wide.
std::optional<KernelPair> cluster_kernels(Geometry geometry);
std::optional<KernelPair> persistent_kernels(Geometry geometry);
std::optional<KernelPair> turing_kernels(Geometry geometry);

}  // namespace lockstep::fused::resident
