#include "engine/record/timeline.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>

#include "engine/record/json_field.hpp"

namespace lockstep {
namespace {

constexpr int kLargestRank = 1'000'000;
constexpr int kTracks = kTrackNames.size();

// Perfetto takes thread 0 for the one whose id is its process's, and expects no two processes to share a thread's id.
// So these ids are above every rank's number. Earlier traces have the track's own number, and are read too.
int thread_id(int rank, int track) { return kTracks * (kLargestRank + rank) + track; }

// Chrome's format has times in microseconds. Only its complete events, of phase X, are work.
void read_event(const JsonField& json, std::vector<TimelineEvent>& events) {
  constexpr double kShortestUs = 1e-3;
  std::string phase;
  json.required("ph", phase);
  if (phase != "X") return;
  TimelineEvent event;
  std::string part;
  int track = 0;
  double start_us = 0;
  double us = 0;
  json.optional("name", event.name);
  json.optional("cat", part);
  json.required("pid", event.rank, NumberRange{.most = kLargestRank});
  json.required("tid", track, NumberRange{.most = 1e9});
  const double first_id = track < kLargestRank ? 0 : thread_id(event.rank, 0);
  json.required("tid", track, NumberRange{.least = first_id, .most = first_id + kTracks - 1});
  json.required("ts", start_us, NumberRange{.least = -1e18});
  json.required("dur", us);
  json["args"].optional("step", event.step, NumberRange{.most = 1e15});
  event.track = static_cast<Track>(track % kTracks);
  event.start_ms = start_us / 1e3;
  event.ms = us / 1e3;
  const auto* const named = std::ranges::find(kPartNames, part);
  if (named != kPartNames.end()) event.part = static_cast<Part>(named - kPartNames.begin());
  if (us >= kShortestUs) events.push_back(std::move(event));
}

}  // namespace

std::string trace_json(const Timeline& timeline, int ranks, bool rehearsed) {
  std::vector<std::string> lines;
  for (int rank = 0; rank < ranks; ++rank) {
    lines.push_back(fmt::format(R"({{"name":"process_name","ph":"M","pid":{0},"args":{{"name":"rank {0}{1}"}}}})", rank,
                                rehearsed ? " (the link is modelled)" : ""));
    for (int track = 0; const char* name : kTrackNames) {
      lines.push_back(fmt::format(R"({{"name":"thread_name","ph":"M","pid":{},"tid":{},"args":{{"name":"{}"}}}})", rank,
                                  thread_id(rank, track++), name));
    }
  }
  for (const auto& [rank, track, step, start_ms, ms, part, name] : timeline.events) {
    lines.push_back(fmt::format(
        R"({{"name":{},"cat":"{}","ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"step":{}}}}})",
        json_quoted(name), name_of(part), rank, thread_id(rank, static_cast<int>(track)), 1e3 * start_ms, 1e3 * ms,
        step));
  }
  return fmt::format("{{\"format\":1,\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", fmt::join(lines, ",\n"));
}

Timeline read_timeline(const std::filesystem::path& file) {
  Timeline timeline;
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) return timeline;
  // The trace of a large job has a million events, so each is taken as it is parsed, and left out of the document.
  bool in_events = false;
  Index index = 0;
  const auto take_event = [&](int depth, Json::parse_event_t kind, Json& value) {
    check_nesting(depth);
    if (depth == 1 && kind == Json::parse_event_t::key) in_events = value == "traceEvents";
    if (depth != 2 || kind != Json::parse_event_t::object_end || !in_events) return true;
    try {
      read_event({&value, JsonField::Direction::read, fmt::format("traceEvents[{}]", index++)}, timeline.events);
    } catch (const DamagedField& error) {
      if (timeline.damage.empty()) timeline.damage = error.what();
    }
    return false;
  };
  try {
    if (!Json::parse(std::ifstream(file), take_event).contains("traceEvents")) return {{}, "traceEvents is missing"};
  } catch (const std::exception& error) {
    return {{}, fmt::format("{:.200}", error.what())};
  }
  return timeline;
}

}  // namespace lockstep
