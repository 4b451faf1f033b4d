#include "engine/record/whole_run.hpp"

#include <algorithm>

namespace lockstep {

std::vector<TimedRunPart> whole_run_parts(const RunProfile& profile) {
  std::vector<TimedRunPart> parts;
  parts.reserve(kRunParts.size() + 1);
  for (const RunPartInfo& info : kRunParts) parts.push_back({info});
  parts.push_back({{"other", RunStage::ending, "other", "Parts that this version of Lockstep does not know."}});
  for (const auto& stored : profile.whole_run_ms) {
    const auto is_it = [&](const TimedRunPart& part) { return stored.first == part.info.name; };
    std::find_if(parts.begin(), parts.end() - 1, is_it)->ms += stored.second;
  }
  std::erase_if(parts, [](const TimedRunPart& part) { return part.ms <= 0; });
  return parts;
}

double stage_ms(const RunProfile& profile, RunStage stage) {
  double ms = 0;
  for (const TimedRunPart& part : whole_run_parts(profile)) ms += part.info.stage == stage ? part.ms : 0;
  return ms;
}

}  // namespace lockstep
