// Reads the spans of a trace in Chrome's format.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::report {

inline constexpr std::array kLaneNames{"compute", "exchange", "host"};

struct TracedSpan {
  int rank = 0;
  int lane = 0;
  long step = 0;
  double start_ms = 0;
  double ms = 0;
  std::size_t part = 0;  // in kParts
  std::string name;
};

using SpansByStep = std::map<long, std::vector<TracedSpan>>;

// Nothing if the file is no trace. An event that makes no sense is left out.
std::optional<SpansByStep> read_trace_events(const std::filesystem::path& path);

}  // namespace lockstep::report
