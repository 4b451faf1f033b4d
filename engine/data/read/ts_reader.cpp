// Turns the lines of a .ts file into sequences and their targets. docs/data.md has the details of the format.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "engine/data/limits.hpp"
#include "engine/data/read/class_names.hpp"
#include "engine/data/read/formats.hpp"
#include "engine/data/read/ts_steps.hpp"
#include "engine/io/parse_number.hpp"
#include "engine/io/plural.hpp"

namespace lockstep {
namespace {

// What the lines of a .ts file before @data say. Lengths are taken from the data itself, so their keys are skipped.
struct TsHeader {
  std::optional<Task> task;  // none if the sequences are unlabelled
  std::vector<std::string> classes;
  bool time_stamps = false;
  Index channels = 0;  // 0 if the header does not say
};

bool is_ts_comment(std::string_view line) { return line.starts_with('#') || line.starts_with('%'); }

std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  for (; !line.empty(); line = trimmed(line)) {
    if (std::ssize(words) > kMostColumns + 2) break;
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    const std::size_t length = std::min(word.find("\xc2\xa0"), word.size());
    words.emplace_back(line.substr(0, length));
    line.remove_prefix(length);
  }
  return words;
}

bool is_true(const std::vector<std::string>& words, const TextLines& lines) {
  const std::string value = words.size() > 1 ? folded(words[1]) : "";
  if (value != "true" && value != "false") lines.fail(fmt::format("{} must be followed by true or false", words[0]));
  return value == "true";
}

Index count_in(const std::vector<std::string>& words, const TextLines& lines) {
  const std::optional<Index> count = words.size() == 2 ? parse_number<Index>(words[1]) : std::nullopt;
  if (!count || *count < 1 || *count > kMostColumns) {
    lines.fail(fmt::format("{} must be followed by a whole number from 1 to {}", words[0], kMostColumns));
  }
  return *count;
}

std::vector<std::string> classes_in(const std::vector<std::string>& words, const TextLines& lines) {
  std::vector<std::string> classes(words.begin() + 2, words.end());
  if (classes.empty()) lines.fail("@classLabel true must be followed by the names of the classes");
  if (std::ssize(classes) > kMostColumns) lines.fail(fmt::format("this is over the limit of {} classes", kMostColumns));
  std::set<std::string_view> seen;
  for (const std::string& name : classes) {
    if (!seen.insert(name).second) lines.fail(fmt::format("the class {} is listed twice", excerpt(name)));
  }
  return classes;
}

// Reads up to and including @data.
TsHeader read_ts_header(TextLines& lines) {
  TsHeader header;
  bool has_targets = false;
  while (const std::optional<std::string_view> text = lines.next()) {
    const std::string_view line = trimmed(*text);
    if (is_ts_comment(line)) continue;
    if (!line.starts_with('@')) {
      lines.fail(fmt::format("expected a .ts header line such as @classLabel, or @data, but found {}", excerpt(line)));
    }
    const std::vector<std::string> words = words_of(line);
    const std::string key = folded(words[0]);
    if (key == "@timestamps") header.time_stamps = is_true(words, lines);
    if (key == "@univariate" && is_true(words, lines) && header.channels == 0) header.channels = 1;
    if (key == "@dimensions" || key == "@dimension") header.channels = count_in(words, lines);
    if (key == "@classlabel" && is_true(words, lines)) header.classes = classes_in(words, lines);
    if (key == "@targetlabel") has_targets = is_true(words, lines);
    if (key != "@data") continue;

    if (words.size() > 1) lines.fail("@data must stand alone on its line");
    if (has_targets && !header.classes.empty()) lines.fail("@classLabel and @targetLabel are both true; keep one");
    if (has_targets || !header.classes.empty()) header.task = has_targets ? Task::regress : Task::classify;
    return header;
  }
  lines.fail("the file ends before its @data line; is it a .ts file?");
}

class TsReader {
 public:
  // Adds to `file`, which may have the sequences of other files.
  TsReader(TextLines& lines, const ReadOptions& options, DataFile& file)
      : lines_(lines),
        options_(options),
        marks_(options.table.missing_values),
        header_(read_ts_header(lines)),
        file_(file),
        set_(file.set) {
    if (!header_.task && options.targets == TargetUse::required) {
      lines.fail(
          "the header needs either \"@classLabel true\" with the classes, or \"@targetLabel true\", to train on");
    }
    const bool has_targets = header_.task && options.targets != TargetUse::ignored;
    if (set_.files.empty()) {
      set_.inputs.cols = header_.channels;
      set_.targets.cols = has_targets ? 1 : 0;
      if (has_targets) set_.task = *header_.task;
    } else if (has_targets != (set_.targets.cols > 0) || (has_targets && header_.task != set_.task)) {
      lines.fail(fmt::format("its @classLabel and @targetLabel differ from those of {}", set_.file_of(0).string()));
    }
    set_.add_file(lines.path());
    if (has_targets) add_classes();
  }

  void read() {
    const std::size_t earlier = set_.sequences.size();
    while (const std::optional<std::string_view> line = lines_.next()) {
      if (!is_ts_comment(trimmed(*line))) add_sequence(set_.lines.size(), trimmed(*line));
    }
    if (set_.sequences.size() == earlier) lines_.fail("the file has no usable sequence after @data");
  }

 private:
  void add_classes() {
    std::erase_if(header_.classes, [&](const std::string& name) { return marks_.has(name); });
    std::vector<int> numbers = match_classes(header_.classes, set_.classes, options_.exact_labels);
    for (std::size_t label = 0; label < numbers.size(); ++label) {
      if (numbers[label] < 0) {
        numbers[label] = static_cast<int>(set_.classes.size());
        set_.classes.push_back(header_.classes[label]);
      }
      labels_.emplace(header_.classes[label], numbers[label]);
    }
    if (std::ssize(set_.classes) > kMostColumns)
      lines_.fail(fmt::format("this is over the limit of {} classes", kMostColumns));
    // aeon reads labels without regard to case.
    for (std::size_t label = 0; label < numbers.size(); ++label)
      labels_.emplace(class_key(header_.classes[label], options_.exact_labels), numbers[label]);
  }

  void add_sequence(Index number, std::string_view line) {
    std::vector<std::string_view> channels = split_ts_fields(line, ':', kMostColumns + 1);
    std::string_view target;
    if (header_.task) {
      if (channels.size() < 2) lines_.fail("expected values, then \":\" and the label or target");
      target = channels.back();
      channels.pop_back();
    } else if (channels.size() > 1 && channels.back().empty() && std::ssize(channels) != set_.inputs.cols) {
      channels.pop_back();  // sktime ends an unlabelled line with ":"
    }
    check_channels(std::ssize(channels));

    const std::vector<float> steps = read_ts_steps(channels, header_.time_stamps, marks_, lines_);
    RowRange sequence{number, set_.inputs.count(), length_without_padding(steps, set_.inputs.cols)};
    set_.lines.push_back(lines_.line());
    set_.inputs.held.append(std::span(steps).first(sequence.length * set_.inputs.cols));
    const bool had_gaps = repair(sequence);
    if (set_.targets.cols > 0) set_.targets.held.push_back(sequence.length > 0 ? target_in(target) : kMissing);

    if (sequence.length == 0) return skip("this sequence has no time step");
    if (options_.targets == TargetUse::required && std::isnan(set_.targets.held[number])) {
      return skip("this sequence has no label or target");
    }
    file_.repaired += had_gaps ? 1 : 0;
    set_.sequences.push_back(sequence);
  }

  void check_channels(Index count) {
    if (count > kMostColumns) lines_.fail(fmt::format("this sequence is over the limit of {} channels", kMostColumns));
    if (set_.inputs.cols == 0) set_.inputs.cols = count;
    if (count == set_.inputs.cols) return;
    lines_.fail(fmt::format("the file has {}, but this sequence has {}{}", counted(set_.inputs.cols, "channel"), count,
                            header_.task ? " before its last \":\"" : ""));
  }

  // Returns whether there was anything to repair.
  bool repair(RowRange& sequence) {
    if (options_.may_drop_steps()) set_.add_places(sequence.length);
    const std::optional<Gap> gap = first_gap(set_.inputs.held_rows(sequence.first, sequence.length), set_.inputs.cols);
    if (!gap) return false;
    if (options_.missing == MissingPolicy::error) {
      lines_.fail(
          fmt::format("channel {} has no value at step {}; {}", gap->channel + 1, gap->step + 1, missing_remedy()));
    }
    repair_gaps(set_, sequence, options_.missing, false, options_.fills_from_later);
    return true;
  }

  float target_in(std::string_view text) const {
    if (marks_.has(text)) return kMissing;
    if (set_.task == Task::regress) {
      const std::optional<float> value = parse_ts_value(text);
      if (!value) lines_.fail(fmt::format("the target {} is not a finite number", excerpt(text)));
      return *value;
    }
    auto label = labels_.find(text);
    if (label == labels_.end()) label = labels_.find(class_key(text, options_.exact_labels));
    if (label != labels_.end()) return static_cast<float>(label->second);
    if (text.empty() || text == "?") return kMissing;
    lines_.fail(fmt::format("the label {} is not listed after @classLabel", excerpt(text)));
  }

  void skip(const char* reason) {
    if (options_.missing == MissingPolicy::error)
      lines_.fail(fmt::format("{}; {}", reason, missing_remedy("remove it", "drop")));
    ++file_.skipped;
  }

  TextLines& lines_;
  const ReadOptions& options_;
  MissingMarks marks_;
  TsHeader header_;
  std::map<std::string, int, std::less<>> labels_;
  DataFile& file_;
  SequenceSet& set_;
};

}  // namespace

bool is_ts_file(TextLines& lines) {
  if (folded(lines.path().extension().string()) == ".ts") return true;
  constexpr std::size_t kHeadBytes = 65536;
  for (std::string_view rest = lines.ahead(kHeadBytes); !rest.empty();) {
    const std::string_view line = trimmed(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(rest.find('\n') + 1);
    if (line.empty() || is_ts_comment(line)) continue;
    if (!line.starts_with('@')) return false;
    const std::string key = folded(line.substr(0, line.find_first_of(" \t")));
    if (key == "@relation") lines.fail("this is an ARFF file; save it as .ts or as CSV");
    if (key == "@data") return true;
  }
  return false;
}

DataFile read_ts(TextLines& first, const FileList& files, const ReadOptions& options) {
  DataFile file{.set = {.path = files.name}};
  TsReader(first, options, file).read();
  for (const std::filesystem::path& path : std::span(files.paths).subspan(1)) {
    TextLines lines(path);
    TsReader(lines, options, file).read();
  }
  return file;
}

}  // namespace lockstep
