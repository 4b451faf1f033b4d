// What `lockstep lab check` found, and how it is shown.
#pragma once

#include "apps/lab/catalog.hpp"
#include "engine/io/json.hpp"
#include "engine/record/run_record.hpp"

namespace lockstep::lab {

enum class Status { passed, failed, not_run, skipped };

struct CheckResult {
  std::string name;
  Status status = Status::not_run;
  std::string failed_case;  // such as "3 ranks and 7 values"
  std::string message;      // what is wrong, why it was skipped, or what was counted
  std::string output;       // of the compiler, or of the student's code in the case that failed
};

struct Verdict {
  const Lab& lab;
  std::filesystem::path file;
  std::vector<CheckResult> checks;
  std::string warnings;         // the compiler's
  std::vector<RunRecord> runs;  // one for each contender, if all trained
  std::optional<std::filesystem::path> report;

  // Nothing has failed. A check that needs what this machine lacks is skipped, and does not count.
  bool passed() const;
};

std::string check_text(const CheckResult& check);
// What follows the checks: the runs side by side, and the outcome.
std::string closing_text(const Verdict& verdict);
Json verdict_json(const Verdict& verdict);

}  // namespace lockstep::lab
