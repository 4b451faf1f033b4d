// Works out why a job must end from the status that each rank reported. It needs no MPI, so it is tested without ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

constexpr int kExitFailure = 1;
constexpr int kExitBadInput = 2;

// These are in rising order of how well they explain the end of a job.
enum class Trouble : char {
  none,
  deadline,     // a wait ran out, which may be another rank's doing
  unexplained,  // the rank failed, and is still finding out what to advise
  error,
};

struct RankReport {
  std::string where;     // "step 12, bucket 0 of 3"
  bool waiting = false;  // for other ranks
  Trouble trouble = Trouble::none;
  int exit_status = kExitFailure;
  std::string message;

  std::string encode() const;
  static RankReport decode(const std::string& bytes);
};

struct Verdict {
  std::string message;
  int exit_status = kExitFailure;
};

// `reports` has an entry for each rank, which is empty if the rank did not answer. At least one must have answered.
Verdict judge(const std::vector<std::optional<RankReport>>& reports, double timeout_seconds);

std::string lost_ranks_message(const std::vector<int>& ranks, const std::string& where);

// Shows the message with which a job ends. The program supplies it, as only the program knows how it spells settings.
using ErrorPrinter = void (*)(const std::string& message);

}  // namespace lockstep
