#include "engine/data/read/ts_steps.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/data/text/timestamps.hpp"
#include "engine/io/parse_number.hpp"

namespace lockstep {
namespace {

struct ListedChannel {
  std::vector<float> values;
  std::vector<std::string_view> stamps;
};

std::optional<double> parse_decimal(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return parse_number<double>(text);
}

// A time is known for numbers, and for dates that start with the year or name their month.
std::optional<double> time_of(std::string_view stamp) {
  if (const std::optional<double> number = parse_decimal(stamp)) return std::isfinite(*number) ? number : std::nullopt;
  const std::optional<Timestamp> timestamp = parse_timestamp(stamp, std::nullopt);
  return timestamp && timestamp->has_date && !timestamp->read_as ? std::optional(timestamp->seconds) : std::nullopt;
}

ListedChannel read_channel(std::string_view text, std::size_t number, bool time_stamps, const MissingMarks& marks,
                           const TextLines& lines) {
  const std::vector<std::string_view> cells = split_ts_fields(text, ',', kLongestSample);
  if (std::ssize(cells) > kLongestSample) {
    lines.fail(fmt::format("this sequence is over the limit of {} steps; cut it into parts", kLongestSample));
  }
  ListedChannel channel;
  std::optional<double> before;
  for (std::size_t step = 0; step < cells.size(); ++step) {
    const auto fail = [&](const char* problem) {
      lines.fail(fmt::format("channel {}, step {} holds {}, {}", number, step + 1, excerpt(cells[step]), problem));
    };
    std::string_view cell = cells[step];
    if (time_stamps) {
      if (cell.empty()) continue;
      const std::size_t comma = cell.rfind(',');
      if (!cell.starts_with('(') || !cell.ends_with(')') || comma == std::string_view::npos) {
        fail("but with @timeStamps true it must be (time,value)");
      }
      const std::optional<double> time = time_of(channel.stamps.emplace_back(trimmed(cell.substr(1, comma - 1))));
      if (time && before && *time < *before) fail("which is earlier than the step before; sort each sequence by time");
      before = time;
      cell = trimmed(cell.substr(comma + 1, cell.size() - comma - 2));
    }
    if (cell.starts_with('(')) fail("but the header has no @timeStamps true");
    const std::optional<float> value = marks.has(cell) ? kMissing : parse_ts_value(cell);
    if (!value) fail("which is not a finite number; write ? for a missing value");
    channel.values.push_back(*value);
  }
  return channel;
}

// For each channel, the step of each of its values. A step is any time that some channel has.
std::vector<std::vector<Index>> align(const std::vector<ListedChannel>& channels, const TextLines& lines) {
  // A time may come twice in a channel, so it goes with a count.
  std::vector<std::vector<std::pair<double, Index>>> times(channels.size());
  std::vector<std::pair<double, Index>> all;
  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    auto& own = times[channel];
    for (const std::string_view stamp : channels[channel].stamps) {
      const std::optional<double> time = time_of(stamp);
      if (!time) {
        lines.fail(
            fmt::format("the channels must share their time stamps, unless those are numbers or dates such as "
                        "2024-01-31 10:15:00; channel {} has {}",
                        channel + 1, excerpt(stamp)));
      }
      own.emplace_back(*time, !own.empty() && own.back().first == *time ? own.back().second + 1 : 0);
    }
    all.insert(all.end(), own.begin(), own.end());
  }
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());

  std::vector<std::vector<Index>> steps(channels.size());
  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    for (const auto& time : times[channel]) steps[channel].push_back(std::ranges::lower_bound(all, time) - all.begin());
  }
  return steps;
}

}  // namespace

std::vector<std::string_view> split_ts_fields(std::string_view text, char separator, Index most) {
  std::vector<std::string_view> fields;
  std::size_t start = 0;
  bool within = false;
  for (std::size_t at = 0; at < text.size() && std::ssize(fields) < most; ++at) {
    if (text[at] == '(' || text[at] == ')') within = text[at] == '(';
    if (text[at] != separator || within) continue;
    fields.push_back(trimmed(text.substr(start, at - start)));
    start = at + 1;
  }
  fields.push_back(trimmed(text.substr(start)));
  return fields;
}

std::optional<float> parse_ts_value(std::string_view text) {
  if (text.empty() || text == "?") return kMissing;
  const std::optional<double> number = parse_decimal(text);
  if (!number || std::abs(*number) > std::numeric_limits<float>::max()) return std::nullopt;
  return static_cast<float>(*number);
}

std::vector<float> read_ts_steps(const std::vector<std::string_view>& texts, bool time_stamps,
                                 const MissingMarks& marks, const TextLines& lines) {
  std::vector<ListedChannel> channels;
  Index given = 0;
  for (const std::string_view text : texts) {
    given +=
        std::ssize(channels.emplace_back(read_channel(text, channels.size() + 1, time_stamps, marks, lines)).values);
  }
  const ListedChannel& longest =
      *std::ranges::max_element(channels, {}, [](const ListedChannel& each) { return each.values.size(); });
  const bool shared = std::ranges::all_of(channels, [&](const ListedChannel& each) {
    return std::equal(each.stamps.begin(), each.stamps.end(), longest.stamps.begin());
  });
  const std::vector<std::vector<Index>> steps_of = shared ? std::vector<std::vector<Index>>() : align(channels, lines);
  Index steps = std::ssize(longest.values);
  for (const std::vector<Index>& own : steps_of) steps = std::max(steps, own.empty() ? 0 : own.back() + 1);

  // Without this limit, a short line with many channels and one long one could ask for terabytes.
  constexpr Index kMostStepsForEachValue = 1000;
  const Index width = std::ssize(channels);
  if (steps * width > kMostStepsForEachValue * given) {
    lines.fail(fmt::format("fewer than 1 in {} of this sequence's values are given; is a \":\" or \",\" misplaced?",
                           kMostStepsForEachValue));
  }
  std::vector<float> sequence(steps * width, kMissing);
  for (Index channel = 0; channel < width; ++channel) {
    const std::vector<float>& values = channels[channel].values;
    for (Index at = 0; at < std::ssize(values); ++at) {
      sequence[(shared ? at : steps_of[channel][at]) * width + channel] = values[at];
    }
  }
  return sequence;
}

}  // namespace lockstep
