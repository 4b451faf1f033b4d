// Checks a run's findings by following their advice.
#pragma once

#include "apps/diagnose/stored_run.hpp"

namespace lockstep::diagnose {

struct VerifyOptions {
  std::optional<Index> steps;
  std::optional<std::filesystem::path> program;
  std::optional<std::filesystem::path> out;
};

// Runs the job once as it was, and once for each finding that has flags to try. The run's own folder is left alone.
Json verify_advice(const StoredRun& run, const VerifyOptions& options);

std::string verification_text(const Json& verification);

}  // namespace lockstep::diagnose
