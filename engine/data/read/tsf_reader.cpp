// Turns the lines of a .tsf file into what a table with an id, a time and one target gives.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "engine/data/limits.hpp"
#include "engine/data/read/formats.hpp"
#include "engine/data/read/ts_steps.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

constexpr double kDay = 86400;

// One of the two is 0.
struct Frequency {
  double seconds = 0;
  int months = 0;
};

// Such as "hourly" or "10_minutes".
std::optional<Frequency> frequency_named(const std::string& name) {
  struct Unit {
    std::string_view adverb;
    std::string_view plural;
    Frequency step;
  };
  constexpr std::array<Unit, 9> kUnits{{{"secondly", "seconds", {1}},
                                        {"minutely", "minutes", {60}},
                                        {"half_hourly", "half_hours", {1800}},
                                        {"hourly", "hours", {3600}},
                                        {"daily", "days", {kDay}},
                                        {"weekly", "weeks", {7 * kDay}},
                                        {"monthly", "months", {0, 1}},
                                        {"quarterly", "quarters", {0, 3}},
                                        {"yearly", "years", {0, 12}}}};
  const int count = parse_number<std::uint16_t>(name.substr(0, name.find('_'))).value_or(0);
  for (const auto& [adverb, plural, step] : kUnits) {
    if (name == adverb) return step;
    if (count > 0 && name == fmt::format("{}_{}", count, plural))
      return Frequency{count * step.seconds, count * step.months};
  }
  return std::nullopt;
}

// Gives nothing past the year 9999. The last day of a month stays the last.
std::optional<double> time_of_step(double start, Frequency frequency, Index step) {
  namespace chrono = std::chrono;
  constexpr double kEndOfCalendar = 253402300800;
  const double roughly = start + static_cast<double>(step) * (frequency.seconds + frequency.months * 30.44 * kDay);
  if (roughly >= kEndOfCalendar) return std::nullopt;
  if (frequency.months == 0) return roughly;
  const chrono::sys_days day(chrono::days(static_cast<int>(std::floor(start / kDay))));
  const chrono::year_month_day first(day);
  const chrono::year_month month = first.year() / first.month() + chrono::months(step * frequency.months);
  const bool is_last = first == first.year() / first.month() / chrono::last || !(month / first.day()).ok();
  const chrono::sys_days later =
      is_last ? chrono::sys_days(month / chrono::last) : chrono::sys_days(month / first.day());
  return start + static_cast<double>((later - day).count()) * kDay;
}

// Removes what a spreadsheet adds to make all lines equally long.
std::string_view without_padding(std::string_view line) {
  return trimmed(line.substr(0, line.find_last_not_of(", \t") + 1));
}

std::string take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text = trimmed(text.substr(word.size()));
  return folded(word);
}

struct TsfHeader {
  Index attributes = 0;
  std::optional<Index> name;   // the attribute that tells the series apart
  std::optional<Index> start;  // the one that dates their first values
  std::string frequency;
  std::string horizon;
};

// Reads up to and including @data.
TsfHeader read_tsf_header(TextLines& lines) {
  TsfHeader header;
  while (const std::optional<std::string_view> text = lines.next()) {
    std::string_view line = without_padding(*text);
    if (line.empty() || line.starts_with('#')) continue;
    if (!line.starts_with('@'))
      lines.fail(fmt::format("expected a .tsf header line such as @attribute, or @data, but found {}", excerpt(line)));
    const std::string key = take_word(line);
    const std::string value = take_word(line);
    if (key == "@data") return header;
    if (key == "@frequency") header.frequency = value;
    if (key == "@horizon") header.horizon = value;
    if (key != "@attribute") continue;
    const std::string type = take_word(line);
    if (type != "string" && type != "numeric" && type != "date")
      lines.fail("@attribute must be followed by a name, and by string, numeric or date");
    if (type == "date" && !header.start) header.start = header.attributes;
    if (value == "series_name" || (type == "string" && !header.name)) header.name = header.attributes;
    ++header.attributes;
  }
  lines.fail("the file ends before its @data line; is it a .tsf file?");
}

class TsfReader {
 public:
  TsfReader(const FileList& files, const ReadOptions& options)
      : files_(files), options_(options), marks_(options.table.missing_values), set_(file_.set) {
    set_.path = files.name;
    set_.is_table = set_.targets_by_step = true;
    set_.id_name = "series";
    set_.inputs.cols = set_.targets.cols = 1;
    set_.channels = {{"value", ChannelRole::target}};
  }

  void add_file(TextLines& lines) {
    const TsfHeader header = read_tsf_header(lines);
    if (!options_.forecasts) {
      lines.fail(fmt::format("a .tsf file has series to forecast, and no other target; train with {} {}",
                             setting::kHorizon, header.horizon.empty() ? "N" : printable(header.horizon)));
    }
    std::optional<Frequency> frequency;
    if (header.start && !header.frequency.empty()) {
      frequency = frequency_named(header.frequency);
      if (!frequency) {
        lines.fail(fmt::format(
            "@frequency is {}; write one such as yearly, quarterly, monthly, weekly, daily, hourly or 10_minutes",
            excerpt(header.frequency)));
      }
    }
    const TimeKind kind = frequency ? TimeKind::date : TimeKind::none;
    if (!set_.files.empty() && kind != set_.time_kind)
      lines.fail(fmt::format("either this file or {} has dates, but not both", set_.file_of(0).string()));
    set_.time_kind = kind;
    set_.add_file(lines.path());

    const std::size_t earlier = set_.sequences.size();
    while (const std::optional<std::string_view> text = lines.next()) {
      const std::string_view line = without_padding(*text);
      if (!line.empty() && !line.starts_with('#')) add_series(line, header, frequency, lines);
    }
    if (set_.sequences.size() == earlier) lines.fail("the file has no series after @data");
  }

  DataFile finish() && {
    set_.ids = std::move(ids_).texts();
    TableColumns columns{.id = {{"series_name", 0}}, .targets = {{"value", 1}}, .width = 2};
    if (set_.time_kind == TimeKind::date) columns.time = {{"time", columns.width++}};
    if (options_.table.names_columns() && !options_.table.static_file) {
      file_.notes.push_back(fmt::format("{}: a .tsf file has no columns, so {}, {}, {} and {} do nothing.",
                                        set_.path.filename().string(), setting::kId, setting::kTime, setting::kTarget,
                                        setting::kDrop));
    }
    file_.columns = std::move(columns);
    join_static_table(file_, options_);
    return std::move(file_);
  }

 private:
  void add_series(std::string_view line, const TsfHeader& header, std::optional<Frequency> frequency,
                  const TextLines& lines) {
    std::vector<std::string_view> fields;
    for (Index attribute = 0; attribute < header.attributes; ++attribute) {
      // The format writes 10-15-00, but a last attribute can be told from the values even as 10:15:00.
      const std::size_t end =
          attribute + 1 == header.attributes && attribute == header.start ? line.rfind(':') : line.find(':');
      if (end == std::string_view::npos)
        lines.fail(fmt::format("expected {}, each followed by \":\", and then the values",
                               counted(header.attributes, "attribute")));
      fields.push_back(trimmed(line.substr(0, end)));
      line.remove_prefix(end + 1);
    }
    const Index number = std::ssize(set_.sequences);
    std::string id = header.name ? std::string(fields[*header.name]) : std::to_string(number + 1);
    if (files_.paths.size() > 1) id = fmt::format("{}/{}", lines.path().stem().string(), id);
    if (ids_.number_of(id) != number)
      lines.fail(fmt::format("an earlier series is called {} too; rename one", excerpt(id)));

    const std::vector<float> values = read_ts_steps({line}, false, marks_, lines);
    if (values.empty()) lines.fail("this series has no values");
    if (set_.lines.size() + std::ssize(values) > kMostTableRows)
      lines.fail(fmt::format("this is over the limit of {} values", kMostTableRows));
    set_.sequences.push_back({number, set_.inputs.count(), std::ssize(values)});
    set_.inputs.held.append(values);
    set_.targets.held.append(values);
    for (std::size_t step = 0; step < values.size(); ++step) set_.lines.push_back(lines.line());
    if (frequency) add_moments(fields[*header.start], *frequency, std::ssize(values), lines);
  }

  void add_moments(std::string_view text, Frequency frequency, Index steps, const TextLines& lines) {
    const std::optional<Timestamp> start = parse_timestamp(text, std::nullopt, TimeForms::all);
    if (!start || !start->has_date || start->read_as)
      lines.fail(fmt::format("the series starts at {}; write that as 2024-01-31 10-15-00", excerpt(text)));
    for (Index step = 0; step < steps; ++step) {
      const std::optional<double> time = time_of_step(start->seconds, frequency, step);
      if (!time) lines.fail("this series goes on past the year 9999; is @frequency right?");
      set_.moments.push_back(*time);
    }
  }

  const FileList& files_;
  const ReadOptions& options_;
  MissingMarks marks_;
  Dictionary ids_;
  DataFile file_;
  SequenceSet& set_;
};

}  // namespace

bool is_tsf_file(TextLines& lines) {
  if (folded(lines.path().extension().string()) == ".tsf") return true;
  constexpr std::size_t kHeadBytes = 65536;
  for (std::string_view rest = lines.ahead(kHeadBytes); !rest.empty();) {
    std::string_view line = without_padding(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(rest.find('\n') + 1);
    if (line.empty() || line.starts_with('#')) continue;
    if (!line.starts_with('@')) return false;
    const std::string key = take_word(line);  // ARFF and .ts files have none of these
    if (key == "@frequency" || key == "@horizon" || (key == "@attribute" && take_word(line) == "series_name"))
      return true;
  }
  return false;
}

DataFile read_tsf(TextLines& first, const FileList& files, const ReadOptions& options) {
  TsfReader reader(files, options);
  reader.add_file(first);
  for (const std::filesystem::path& path : std::span(files.paths).subspan(1)) {
    TextLines lines(path);
    reader.add_file(lines);
  }
  return std::move(reader).finish();
}

}  // namespace lockstep
