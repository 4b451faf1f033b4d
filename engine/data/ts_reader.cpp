#include "engine/data/ts_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "engine/data/ts_header.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

// A time stamp has separators of its own, so those within parentheses do not count.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  std::size_t start = 0;
  bool within = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '(' || text[at] == ')') within = text[at] == '(';
    if (text[at] != separator || within) continue;
    fields.push_back(trimmed(text.substr(start, at - start)));
    start = at + 1;
  }
  fields.push_back(trimmed(text.substr(start)));
  return fields;
}

std::optional<double> parse_decimal(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return parse_number<double>(text);
}

// NaN for a missing value; nothing for text that is no number within fp32's range.
std::optional<float> parse_value(std::string_view text) {
  if (text.empty() || text == "?") return kMissing;
  const std::optional<double> number = parse_decimal(text);
  if (!number || std::abs(*number) > std::numeric_limits<float>::max()) return std::nullopt;
  return static_cast<float>(*number);
}

// Known only for numbers and for dates that start with the year.
bool is_earlier(std::string_view stamp, std::string_view other) {
  const std::optional<double> number = parse_decimal(stamp);
  const std::optional<double> other_number = parse_decimal(other);
  if (number && other_number) return *number < *other_number;
  constexpr std::size_t kYearDigits = 4;
  return stamp.size() == other.size() && stamp.find('-') == kYearDigits && other.find('-') == kYearDigits &&
         stamp < other;
}

class TsReader {
 public:
  TsReader(const std::filesystem::path& path, MissingPolicy missing)
      : lines_(path), header_(read_ts_header(lines_)), missing_(missing) {
    SequenceSet& set = contents_.set;
    set.task = header_.task;
    set.channels = header_.channels;
    set.classes = header_.classes;
    set.target_cols = header_.task == Task::regress ? 1 : 0;
    for (const std::string& name : header_.classes) labels_.emplace(name, static_cast<int>(labels_.size()));
  }

  TsContents read() && {
    while (const std::optional<std::string_view> line = lines_.next()) {
      if (!is_ts_comment(*line)) add_sequence(*line);
    }
    if (contents_.set.size() == 0) lines_.fail("the file has no usable sequence after @data");
    return std::move(contents_);
  }

 private:
  void add_sequence(std::string_view line) {
    SequenceSet& set = contents_.set;
    std::vector<std::string_view> channels = split(line, ':');
    if (channels.size() < 2) lines_.fail("expected values, then \":\" and the label or target");
    const std::string_view target = channels.back();
    channels.pop_back();
    if (set.channels == 0) set.channels = std::ssize(channels);
    if (std::ssize(channels) != set.channels) {
      lines_.fail(fmt::format("the file has {}, but this sequence has {} before its last \":\"",
                              counted(set.channels, "channel"), channels.size()));
    }

    std::vector<float> sequence = read_steps(channels);
    const bool had_gaps = mend(sequence);
    if (sequence.empty()) return skip("this sequence has no time step");
    if (!add_target(target)) return skip("this sequence has no label or target");
    contents_.mended += had_gaps ? 1 : 0;
    set.values.insert(set.values.end(), sequence.begin(), sequence.end());
    set.starts.push_back(std::ssize(set.values) / set.channels);
  }

  // [steps, channels]. A channel that ends before the others is missing from there on.
  std::vector<float> read_steps(const std::vector<std::string_view>& channels) const {
    std::vector<float> sequence;
    std::map<std::size_t, std::string_view> stamps;
    for (std::size_t channel = 0; channel < channels.size(); ++channel) {
      const std::vector<std::string_view> cells = split(channels[channel], ',');
      sequence.resize(std::max(sequence.size(), cells.size() * channels.size()), kMissing);
      for (std::size_t step = 0; step < cells.size(); ++step) {
        const auto fail = [&](const char* problem) {
          lines_.fail(
              fmt::format("channel {}, step {} holds {}, {}", channel + 1, step + 1, excerpt(cells[step]), problem));
        };
        std::string_view text = cells[step];
        if (header_.time_stamps && !text.empty()) {
          const std::size_t comma = text.rfind(',');
          if (!text.starts_with('(') || !text.ends_with(')') || comma == std::string_view::npos) {
            fail("but with @timeStamps true it must be (time,value)");
          }
          const std::string_view stamp = trimmed(text.substr(1, comma - 1));
          if (stamps.emplace(step, stamp).first->second != stamp) fail("but the channels must share their time stamps");
          if (stamps.contains(step - 1) && is_earlier(stamp, stamps[step - 1]))
            fail("which is earlier than the step before; sort each sequence by time");
          text = trimmed(text.substr(comma + 1, text.size() - comma - 2));
        }
        if (text.starts_with('(')) fail("but the header has no @timeStamps true");
        const std::optional<float> value = parse_value(text);
        if (!value) fail("which is not a finite number; write ? for a missing value");
        sequence[step * channels.size() + channel] = *value;
      }
    }
    return sequence;
  }

  // Whether there was anything to mend.
  bool mend(std::vector<float>& sequence) const {
    trim_padding(sequence, contents_.set.channels);
    const std::optional<Gap> gap = first_gap(sequence, contents_.set.channels);
    if (!gap) return false;
    if (missing_ == MissingPolicy::error) {
      lines_.fail(
          fmt::format("channel {} has no value at step {}; fill it in, or pass --missing drop, previous or zero",
                      gap->channel + 1, gap->step + 1));
    }
    mend_gaps(sequence, contents_.set.channels, missing_);
    return true;
  }

  // False if the target is missing.
  bool add_target(std::string_view text) {
    if (header_.task == Task::regress) {
      const std::optional<float> value = parse_value(text);
      if (!value) lines_.fail(fmt::format("the target {} is not a finite number", excerpt(text)));
      if (!std::isnan(*value)) contents_.set.targets.push_back(*value);
      return !std::isnan(*value);
    }
    auto label = labels_.find(text);
    if (label == labels_.end()) {
      if (text.empty() || text == "?") return false;
      // aeon reads labels without regard to case.
      label =
          std::ranges::find_if(labels_, [&](const auto& each) { return lower_case(each.first) == lower_case(text); });
    }
    if (label == labels_.end()) lines_.fail(fmt::format("the label {} is not listed after @classLabel", excerpt(text)));
    contents_.set.labels.push_back(label->second);
    return true;
  }

  void skip(const char* reason) {
    if (missing_ == MissingPolicy::error) lines_.fail(fmt::format("{}; remove it, or pass --missing drop", reason));
    ++contents_.skipped;
  }

  TextLines lines_;
  TsHeader header_;
  MissingPolicy missing_;
  std::map<std::string, int, std::less<>> labels_;
  TsContents contents_;
};

}  // namespace

TsContents read_ts(const std::filesystem::path& path, MissingPolicy missing) { return TsReader(path, missing).read(); }

}  // namespace lockstep
