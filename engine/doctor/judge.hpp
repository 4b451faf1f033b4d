// Sets each reading beside what is normal. These are pure functions; docs/doctor.md lists their limits.
#pragma once

#include "engine/doctor/readings.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep::doctor {

// A note is worth knowing, but is no fault of the machine.
enum class Status { normal, note, problem, unknown };

inline constexpr const char* kUnknown = "unknown";

struct Check {
  std::string topic;  // the heading that it stands under
  std::string name;
  std::string measured = kUnknown;
  std::string normal;
  Status status = Status::unknown;
  std::string remedy;
  std::vector<int> ranks;  // that it is about, if it is about some

  // Records the outcome. The remedy is kept only if it is needed.
  Check& unless(bool sound, Status otherwise, const std::string& advice) {
    status = sound ? Status::normal : otherwise;
    remedy = sound ? "" : advice;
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

// The GB/s that copies reach over the link as it is now.
Reading practical_rate(const PcieLink& link);
// "0-3,8"
std::string format_ranges(const std::vector<int>& sorted);

}  // namespace lockstep::doctor
