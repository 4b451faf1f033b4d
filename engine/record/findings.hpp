// What the diagnosis concluded about a run.
#pragma once

#include <span>

#include "engine/record/profile.hpp"

namespace lockstep {

// docs/diagnosis.md defines these. A cause is stored as text, so that a run with a newer one can still be read.
namespace cause {
inline constexpr const char* kAllocatorBound = "allocator-bound";
inline constexpr const char* kCopyBound = "copy-bound";
inline constexpr const char* kDuplicatedWork = "duplicated-work";
inline constexpr const char* kExchangeContention = "exchange-contention";
inline constexpr const char* kInputBound = "input-bound";
inline constexpr const char* kLaunchBound = "launch-bound";
inline constexpr const char* kLengthImbalance = "length-imbalance";
inline constexpr const char* kPoorOverlap = "poor-overlap";
inline constexpr const char* kSharedDevice = "shared-device";
inline constexpr const char* kSlowLink = "slow-link";
inline constexpr const char* kSmallBatch = "small-batch";
inline constexpr const char* kStartupDominated = "startup-dominated";
inline constexpr const char* kStraggler = "straggler";
inline constexpr const char* kSyncBound = "sync-bound";
}  // namespace cause

struct Finding {
  std::string cause;
  std::string title;
  std::optional<int> rank;  // the culprit, if there is one
  double ms_per_step = 0;
  std::string evidence;
  std::string advice;
  std::vector<SettingChange> changes;           // to the trainer's settings
  std::vector<SettingChange> launcher_changes;  // to mpirun's
  std::optional<double> predicted_step_ms;      // once the advice is followed
};

struct Diagnosis {
  std::string verdict;            // empty in a run that was stored without a diagnosis
  std::vector<Finding> findings;  // by cost; each is at least a tenth of the step, and no millisecond is in two
  std::vector<std::string> notes;
  std::optional<Link> measured_link;  // the link that a real exchange behaved like
};

// How a program writes settings. A record refers to them, and only its files and pages spell them.
struct Spelling {
  std::string (*text)(std::string_view);
  std::vector<std::string> (*arguments)(std::span<const SettingChange>);
  // The inverse of `arguments`. A word that it does not know becomes the value of a change that has no setting.
  std::vector<SettingChange> (*changes)(std::span<const std::string>);
};

}  // namespace lockstep
