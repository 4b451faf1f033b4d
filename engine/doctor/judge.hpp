// Compares each reading with what is normal. These are pure functions; docs/doctor.md lists their limits.
#pragma once

#include "engine/doctor/readings.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep::doctor {

// A note is worth knowing, but is no fault of the machine.
enum class Status { normal, note, problem, unknown };

inline constexpr const char* kUnknown = "unknown";

struct Check {
  std::string topic;  // the heading under which it is shown
  std::string name;
  std::string measured = kUnknown;
  std::string normal;
  Status status = Status::unknown;
  std::string remedy;
  std::vector<int> ranks;  // the ranks that it concerns, if any

  // Records the outcome. The remedy is kept only if it is needed.
  Check& expect(bool healthy, Status otherwise, const std::string& advice) {
    status = healthy ? Status::normal : otherwise;
    remedy = healthy ? "" : advice;
    return *this;
  }
};

// Ranks with the same result share a check.
std::vector<Check> judge(const Readings& readings);

// One sentence that names the problems.
std::string verdict_of(const std::vector<Check>& checks);

// The parts of judge(), a rank at a time.
std::vector<Check> judge_cpu(const Readings& readings, int rank);
std::vector<Check> judge_gpus(const Readings& readings, int rank);
std::vector<Check> judge_exchange(const Readings& readings);
std::vector<Check> judge_other_transports(const Readings& readings);

// The GB/s that copies reach over the link as it is now.
Reading practical_rate(const PcieLink& link);
// Writes numbers as ranges, such as "0-3,8".
std::string format_ranges(const std::vector<int>& sorted);

}  // namespace lockstep::doctor
