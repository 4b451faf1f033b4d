// Where a step's time went, in parts that do not overlap and that add up to the step. docs/outputs.md defines them.
#pragma once

#include <array>
#include <vector>

#include "comm/world.hpp"
#include "kernels/runtime/spans.hpp"

namespace lockstep {

enum class Part { input, copy, forward, backward, exchange, peer_wait, optimizer, allocator, launch, other };

inline constexpr std::array kPartNames{"input",     "copy",      "forward",   "backward", "exchange",
                                       "peer_wait", "optimizer", "allocator", "launch",   "other"};

struct Account {
  double step_ms = 0;
  std::array<double, kPartNames.size()> parts{};

  double& operator[](Part part) { return parts.at(static_cast<std::size_t>(part)); }
  double operator[](Part part) const { return parts.at(static_cast<std::size_t>(part)); }
};

// One rank cannot tell a slow link from a late peer, so here `exchange` holds both.
Account account_for(const StepTimeline& timeline, DeviceKind device);

// Averages accounts over a run, in bounded memory. Every rank adds the same steps.
class Ledger {
 public:
  explicit Ledger(const World& world) : world_(world) {}

  // Communicates once in kStepsBetweenSettling calls.
  void add(const Account& step);
  // The mean step of each rank. Communicates.
  std::vector<Account> means();

 private:
  static constexpr std::size_t kStepsBetweenSettling = 1024;
  void settle();

  const World& world_;
  Index steps_ = 0;
  Account total_;
  std::vector<double> exchange_ms_;  // of the steps since the last settling
};

}  // namespace lockstep
