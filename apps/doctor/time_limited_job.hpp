#pragma once

#include "apps/diagnose/child_process.hpp"
#include "apps/diagnose/launch.hpp"
#include "comm/world/stop_signals.hpp"

namespace lockstep::doctor {

enum class JobEnd { done, failed, hung, interrupted };

struct JobOutcome {
  JobEnd end = JobEnd::failed;
  double seconds = 0;
  std::string output;
  std::string failure;  // how it ended, and the beginning of its stderr; empty if it is done
};

struct JobSetting {
  diagnose::EnvironmentChanges environment;
  double limit_seconds = 0;
  const StopSignals& signals;  // a request to stop ends the job
};

JobOutcome run_time_limited(const diagnose::Launch& launch, const JobSetting& setting);

}  // namespace lockstep::doctor
