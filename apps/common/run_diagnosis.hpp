#pragma once

#include "apps/common/closing_table.hpp"
#include "apps/common/diagnosis_flags.hpp"
#include "engine/train/summary.hpp"

namespace lockstep {

// Profiles one run, and at its end says where the time went.
class RunDiagnosis {
 public:
  RunDiagnosis(const DiagnosisOptions& /*options*/, Platform& platform, Model& model, const StepperPlan& /*plan*/)
      : profiler_(platform, model.parameters()) {}

  Profiler& profiler() { return profiler_; }
  // Communicates. It may replay a few steps, which leaves the weights as they are.
  void conclude(std::unique_ptr<Stepper> /*stepper*/, const StepperFactory& /*make_stepper*/, const RunDescription& run,
                const TrainingResult& result) {
    const std::vector<Account> accounts = profiler_.accounts();
    summary_ = summary_json(run, result, accounts);
    closing_text_ = closing_table(result, accounts);
  }

  // On rank 0, after conclude().
  const std::string& summary() const { return summary_; }
  const std::string& closing_text() const { return closing_text_; }
  void write_trace_and_report(const std::filesystem::path& /*folder*/) const {}

 private:
  Profiler profiler_;
  std::string summary_;
  std::string closing_text_;
};

}  // namespace lockstep
