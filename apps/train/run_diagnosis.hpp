#pragma once

#include "apps/cli/diagnosis_flags.hpp"
#include "engine/profile/replay.hpp"
#include "engine/record/run_record.hpp"
#include "engine/run/loop.hpp"
#include "kernels/lstm/variants.hpp"

namespace lockstep {

class SlowHost;

// What the trainer knows about a run before its first step.
struct RunDescription {
  std::vector<std::string> arguments;
  DeviceInfo device;
  int ranks = 1;
  int batch = 0;
  Precision precision = Precision::fp32;
  std::string comm;
  std::size_t buckets = 0;
  Index parameters = 0;
  std::optional<LstmChoice> lstm;
  std::optional<std::string> kernel;
  std::vector<std::string> notes;
  FasterKernel faster_kernel;
};

// Profiles one run, and at its end says where the time went.
class RunDiagnosis {
 public:
  // Communicates.
  RunDiagnosis(const DiagnosisOptions& options, Platform& platform, Model& model, const StepperPlan& plan);
  ~RunDiagnosis();

  Profiler& profiler() { return profiler_; }
  // Communicates. It may replay a few steps, which leaves the weights as they are.
  void conclude(std::unique_ptr<Stepper> stepper, const StepperFactory& make_stepper, const RunDescription& run,
                const TrainingResult& result);

  // On rank 0, after conclude().
  std::string summary() const;
  std::string closing_text() const;
  void write_trace_and_report(const std::filesystem::path& folder) const;

 private:
  Platform& platform_;
  ReplaySetup replay_;
  Profiler profiler_;
  std::unique_ptr<SlowHost> slow_host_;
  RunRecord record_;
  std::size_t opening_notes_ = 0;
  std::string trace_;
};

}  // namespace lockstep
