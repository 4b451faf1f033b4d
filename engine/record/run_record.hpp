// Everything that is known about one run. The report, the explanation, comparisons and forecasts read only this, so
// they do not depend on which program made it.
#pragma once

#include <filesystem>

#include "engine/record/findings.hpp"
#include "engine/record/metrics.hpp"
#include "engine/record/timeline.hpp"
#include "engine/record/validation.hpp"

namespace lockstep {

// What was run, and on what.
struct RunSetup {
  std::string version;  // of Lockstep
  std::string program;
  std::vector<std::string> arguments;
  std::string directory;  // where it was started
  std::string device;
  std::string device_name;
  int ranks = 1;
  std::string precision;
  std::optional<std::string> cell;  // of the last recurrent layer
  std::optional<std::string> lstm_kernel;
  std::optional<std::string> lstm_kernel_reason;  // why no faster one could run
  std::optional<std::string> kernel;              // of a model other than the LSTM
  std::string comm;
  bool gpu_parts = false;  // each rank had a part of a GPU, and not a whole one
  Index buckets = 0;
  Index parameters = 0;

  std::string kernel_name() const { return kernel.value_or(lstm_kernel.value_or("")); }
};

// What a run did not measure, or did not store, is zero or empty.
struct RunRecord {
  std::string name;
  std::filesystem::path folder;
  RunSetup setup;
  TrainingResult result;
  RunProfile profile;  // it has at least one rank
  Diagnosis diagnosis;
  TrainingCurves curves;
  Timeline timeline;
  std::vector<EpochResult> epochs;
  std::string examples_damage;  // why the validation's examples could not be read

  double step_ms() const { return result.step_ms.mean; }
  bool timed() const { return step_ms() > 0 && mean_account().step_ms > 0; }
  bool on_gpu() const { return profile.device == DeviceKind::cuda; }
  bool rehearsed() const { return profile.rehearsal.has_value(); }
  // The modelled link of a rehearsal, or else the measured one.
  std::optional<Link> link() const { return rehearsed() ? profile.rehearsal->link : diagnosis.measured_link; }
  // Over the ranks.
  Account mean_account() const;
  // The mean rank's.
  double contention_ms() const;
  // How many times this run's work a step does once the finding's advice is followed. A larger batch makes it more.
  double work_after(const Finding& finding) const;
  // Null if there is no finding with that cause.
  const Finding* finding(std::string_view cause) const;
  double cost_ms(std::string_view cause) const { return finding(cause) != nullptr ? finding(cause)->ms_per_step : 0; }
  // What follows the run's name wherever its times are shown.
  const char* suffix() const { return rehearsed() ? " (rehearsed)" : ""; }
};

// Spells the settings that the record's sentences refer to.
RunRecord with_settings_spelt(RunRecord run, const Spelling& spelling);

// Throws an InputError unless the run timed a step.
void require_timed_steps(const RunRecord& run);

}  // namespace lockstep
