// What each rank did and when, and the writer and the reader of trace.json.
#pragma once

#include <filesystem>
#include <string>

#include "engine/record/account.hpp"

namespace lockstep {

// In the order of Track.
inline constexpr std::array kTrackNames{"compute", "exchange", "host"};

struct TimelineEvent {
  int rank = 0;
  Track track = Track::compute;
  Index step = 0;
  double start_ms = 0;  // on a clock that all ranks share
  double ms = 0;
  Part part = Part::other;
  std::string name;
};

struct Timeline {
  std::vector<TimelineEvent> events;
  std::string damage;  // the first thing that could not be read
};

// In the format that Perfetto and Chrome open.
std::string trace_json(const Timeline& timeline, int ranks, bool rehearsed);
// A missing file has no events, nor has one that is not JSON. A damaged event is left out.
Timeline read_timeline(const std::filesystem::path& file);

}  // namespace lockstep
