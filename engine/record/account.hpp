// Where a step's time went, in parts that do not overlap and that add up to the step. docs/diagnosis.md defines them.
#pragma once

#include <array>
#include <vector>

#include "kernels/runtime/spans.hpp"

namespace lockstep {

enum class Part { input, copy, forward, backward, exchange, peer_wait, optimizer, allocator, launch, other };

inline constexpr std::array kPartNames{"input",     "copy",      "forward",   "backward", "exchange",
                                       "peer_wait", "optimizer", "allocator", "launch",   "other"};

inline constexpr std::array kComputeParts{Part::forward, Part::backward, Part::optimizer};

constexpr const char* name_of(Part part) { return kPartNames.at(static_cast<std::size_t>(part)); }

struct Account {
  double step_ms = 0;
  std::array<double, kPartNames.size()> parts{};

  double& operator[](Part part) { return parts.at(static_cast<std::size_t>(part)); }
  double operator[](Part part) const { return parts.at(static_cast<std::size_t>(part)); }
  double passes_ms() const { return (*this)[Part::forward] + (*this)[Part::backward]; }
  double compute_ms() const { return passes_ms() + (*this)[Part::optimizer]; }
  void add(const Account& other, double weight = 1);
};

Part part_of(Activity activity);

// An interval of the compute stream's time, and the part that it counts for.
struct PartInterval {
  Part part = Part::other;
  const Span* span = nullptr;  // whose own work it is; null for a gap, and for a stall of the host
  double begin_ms = 0;
  double ms = 0;
};

// The whole step, in order. One rank cannot tell a slow link from a late peer, so here `exchange` holds both.
std::vector<PartInterval> intervals_of(const StepTimeline& timeline, DeviceKind device);
Account account_for(const StepTimeline& timeline, DeviceKind device);

}  // namespace lockstep
