#pragma once

#include <functional>

#include "apps/cases/lab/lab.hpp"
#include "comm/world/world.hpp"

namespace lockstep::classic {

// This machine's devices and cores. Asking for a GPU that is not there is an InputError.
Conditions find_conditions(const World& world, std::optional<DeviceKind> wanted);

// Measures on this machine. Each run is a trainer's own process, with a numbered folder.
class MachineLab final : public Lab {
 public:
  using Progress = std::function<void(const std::string&)>;
  MachineLab(const World& world, Conditions given, std::filesystem::path folder, Progress progress);

  Run run(const Trial& trial) override;
  std::vector<double> time_staged_copies(const std::vector<Index>& bytes) override;
  StepGrid time_attention(const AttentionSweep& sweep) override;

  const std::vector<Run>& runs() const { return runs_; }

 private:
  const World& world_;
  std::filesystem::path folder_;
  Progress progress_;
  std::vector<Run> runs_;
};

}  // namespace lockstep::classic
