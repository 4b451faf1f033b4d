#pragma once

#include "apps/cli/diagnosis_flags.hpp"
#include "engine/profile/replay.hpp"
#include "engine/record/summary.hpp"

namespace lockstep {

class SlowHost;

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
  const std::string& closing_text() const { return closing_text_; }
  void write_trace_and_report(const std::filesystem::path& folder) const;

 private:
  Platform& platform_;
  ReplaySetup replay_;
  Profiler profiler_;
  std::unique_ptr<SlowHost> slow_host_;
  std::unique_ptr<Json> summary_;
  std::string trace_;
  std::string closing_text_;
};

}  // namespace lockstep
