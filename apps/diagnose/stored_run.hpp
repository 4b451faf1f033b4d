// A run's folder, read back.
#pragma once

#include "engine/record/profile.hpp"
#include "engine/report/page.hpp"

namespace lockstep::diagnose {

struct StoredFinding {
  std::string cause;
  std::string title;
  std::optional<int> rank;
  double ms_per_step = 0;
  std::vector<std::string> flags;
  std::vector<std::string> launcher_flags;
  std::optional<double> predicted_step_ms;
};

// The summary, and checked copies of the fields that sums are done with. One that an older run lacks is zero or empty.
struct StoredRun : ReportedRun {
  std::string program;
  std::vector<std::string> arguments;
  std::filesystem::path directory;  // where it was started
  bool on_gpu = false;
  std::string device_name;
  std::string precision;
  std::string kernel;
  DType gradient_type = DType::f32;
  int ranks = 1;
  int batch = 0;
  double parameters = 0;
  double steps = 0;
  double step_ms = 0;  // the mean
  double tokens_per_step = 0;
  double repeated_share = 0;
  bool rehearsed = false;
  std::optional<Link> link;          // the modelled one in a rehearsal, else the measured one
  std::vector<RankProfile> account;  // of these, only `account`, `work`, `layers` and `machine`
  std::vector<StoredFinding> findings;

  Account mean_account() const;
  // Null if it has none of that cause.
  const StoredFinding* finding(const std::string& cause) const;
};

// `path` is a run's folder or its summary.json. One that is missing, damaged or of a later format is an InputError.
StoredRun read_run(const std::filesystem::path& path);
// Throws an InputError unless the run timed a step.
void require_timed_steps(const StoredRun& run);

}  // namespace lockstep::diagnose
