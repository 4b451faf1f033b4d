// A case gets its figures from a Lab and measures nothing itself, so a test can give it any machine.
#pragma once

#include "engine/record/run_record.hpp"
#include "models/registry.hpp"

namespace lockstep::classic {

enum class Ranks { one, two, two_rehearsed };

// The machine, and how the user asked to run the case.
struct Conditions {
  DeviceKind device = DeviceKind::cpu;
  int gpus = 0;
  int cores = 1;
  bool quick = false;
  std::optional<Link> link;  // in place of the one that the case rehearses

  bool on_gpu() const { return device == DeviceKind::cuda; }
  // Real ranks if each can have a GPU of its own or, on a CPU, a core.
  Ranks two_ranks() const { return (on_gpu() ? gpus : cores) > 1 ? Ranks::two : Ranks::two_rehearsed; }
  Link link_or(const std::string& usual) const { return link.value_or(parse_link(usual)); }
  // `wanted` on a GPU. On a CPU no more steps than fit into `seconds`, and in a quick form far fewer.
  Index steps(Index wanted, double expected_step_ms, double seconds) const;
};

struct Trial {
  std::string name;
  std::string command;  // a trainer and its flags, with spaces between
  Index steps = 0;
  Ranks ranks = Ranks::one;
  Link link;  // of a rehearsal
};

// One run of a trainer. Its times are mean ms a step, and the parts of its account are means over the ranks.
struct Run : RunRecord {
  std::string command;  // as one would type it
  std::vector<StepReport> steps;

  std::string label() const { return name + suffix(); }
  double part_ms(Part part) const { return mean_account()[part]; }
  double compute_ms() const { return mean_account().compute_ms(); }
  // The median of the timed steps that had that many samples.
  double step_ms_with(Index samples) const;
};

// The attention autoencoder on one device, at every width and batch.
struct AttentionSweep {
  DeviceKind device = DeviceKind::cpu;
  int threads = 1;
  std::optional<LstmVariant> kernel;
  std::vector<Index> widths;
  std::vector<int> batches;  // rising
};

// Milliseconds a step, by width and then batch. NaN where a smaller batch was too slow already.
using StepGrid = std::vector<std::vector<double>>;

class Lab : public Immovable {
 public:
  explicit Lab(Conditions given) : conditions(std::move(given)) {}

  const Conditions conditions;

  virtual Run run(const Trial& trial) = 0;
  // From the device to the host and back, which is the way between two GPUs that have no peer access.
  virtual std::vector<double> time_staged_copies(const std::vector<Index>& bytes) = 0;
  virtual StepGrid time_attention(const AttentionSweep& sweep) = 0;
};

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
  const std::filesystem::path& folder() const { return folder_; }

 private:
  const World& world_;
  std::filesystem::path folder_;
  Progress progress_;
  std::vector<Run> runs_;
};

}  // namespace lockstep::classic
