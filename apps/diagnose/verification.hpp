// Checks a run's findings by following their advice.
#pragma once

#include <nlohmann/json.hpp>

#include "engine/record/summary.hpp"

namespace lockstep::diagnose {

struct VerifyOptions {
  std::optional<Index> steps;
  std::optional<std::filesystem::path> program;
  std::optional<std::filesystem::path> out;
};

// The same outcome in both forms.
struct Verification {
  Json json;
  std::string text;
};

// Runs the job once as it was, and once for each finding that has flags to try. The run's own folder is left alone.
Verification verify_advice(const RunRecord& run, const VerifyOptions& options);

}  // namespace lockstep::diagnose
