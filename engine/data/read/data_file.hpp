// What every reader of sequences takes and gives. Anything wrong with a file is an InputError that names the place.
#pragma once

#include <map>

#include "engine/data/read/missing.hpp"
#include "engine/data/text/lines.hpp"
#include "engine/data/text/timestamps.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

// Rises when a file that was accepted comes to give other samples. A checkpoint resumes under the rules that it began
// with.
constexpr int kDataRulesVersion = 2;

// What the user said about a table.
struct TableOptions {
  // Each entry is a column's name, its number from 1, or a list of these with commas.
  std::vector<std::string> id;
  std::vector<std::string> time;
  std::vector<std::string> target;
  std::vector<std::string> drop;
  std::vector<std::string> known;
  std::vector<std::string> categorical;
  std::vector<std::string> missing_values;
  std::optional<std::filesystem::path> static_file;
  // These are detected from the file unless they are given.
  std::optional<char> separator;  // ' ' for runs of spaces and tabs
  std::optional<char> decimal;
  std::optional<DateOrder> dates;
  std::optional<Index> header_line;  // 0 for none
  std::optional<bool> rows_are_sequences;

  bool names_columns() const { return !id.empty() || !time.empty() || !target.empty() || !drop.empty(); }
};

struct Column {
  std::string name;  // without a header, "column 3"
  Index position = 0;
  bool known = false;  // in advance
  bool categorical = false;
};

// A table with a row for each id.
struct StaticRows {
  std::vector<Column> id;
  std::vector<Column> columns;  // none without a static table
  bool has_header = true;
  Index width = 0;
  // For each column a number, a category, or "" if it is missing. A model keeps no rows of a very large table.
  std::map<std::string, std::vector<std::string>, std::less<>> by_id;
};

// How a table was read. It is saved with the model, so that other tables are read alike.
struct TableColumns {
  std::vector<Column> id;
  std::vector<Column> time;
  std::vector<Column> targets;
  std::vector<Column> inputs;
  bool has_header = true;
  Index width = 0;
  // These decide for a later table in which they are ambiguous.
  std::optional<char> decimal;
  std::optional<DateOrder> dates;
  bool dates_given = false;                 // by the user, so that even the place of a two-digit year is known
  std::optional<std::string> number_dates;  // if the times are numbers: their form, such as "YYYYMM", or ""
  bool ids_are_file_names = false;
  bool rows_are_sequences = false;
  StaticRows statics;
};

inline std::vector<std::string> names_of(const std::vector<Column>& columns) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const Column& column : columns) names.push_back(column.name);
  return names;
}

enum class TargetUse {
  required,
  optional,  // read if the file has them, as for a prediction
  ignored,
};

// The arrays that go with a .npy file of inputs.
struct ArrayFiles {
  std::optional<std::filesystem::path> targets;
  std::optional<std::filesystem::path> lengths;
};

// The settings that gave those arrays, for messages.
struct ArraySettings {
  Setting targets = setting::kTrainTargets;
  Setting lengths = setting::kTrainLengths;
};

struct ReadOptions {
  TableOptions table;
  std::optional<TableColumns> training_columns;  // if given, this table must have the same
  ArrayFiles arrays;
  ArraySettings array_settings;
  bool channels_first = false;
  bool prefer_step_targets = true;  // for an array of targets that could be [sequences, steps] or [sequences, targets]
  Index channels = 0;               // if known: tells [steps, channels] from [sequences, steps]
  TargetUse targets = TargetUse::required;
  std::optional<Task> task;  // by default, classify if the targets are text
  bool exact_labels = false;
  MissingPolicy missing = MissingPolicy::error;
  int window = 0;
  bool keep_times = false;
  bool keep_moments = false;
  std::vector<std::filesystem::path> further_files;  // or folders, read as one set with the first
  int rules_version = kDataRulesVersion;

  // For a forecast. Each target is then an input channel too, so a table needs no other, and it must be there even if
  // `targets` is optional. Targets stay by step. A missing input or target stays NaN, and is no error under any policy:
  // the caller repairs the gaps. An empty id or time still follows the policy.
  bool forecasts = false;
  // A step without a target keeps its inputs, and its target is NaN. A sequence without any target is left out.
  bool masks_targets = false;
  // If it is false, MissingPolicy::previous leaves out a sequence's steps until each channel has had a value.
  bool fills_from_later = true;

  bool may_drop_steps() const {
    return missing == MissingPolicy::drop || (missing == MissingPolicy::previous && !fills_from_later);
  }
  bool has_first_rules() const { return rules_version == 1; }
  // A window that ends in a step without a target is left out later, but its steps serve other windows.
  bool needs_every_step_target() const { return targets == TargetUse::required && window == 0 && !masks_targets; }
};

struct DataFile {
  SequenceSet set;  // has at least one sequence, and no gap in its inputs unless it is read for a forecast
  std::optional<TableColumns> columns;  // if it is a table
  std::string target_change;            // says where a target first changes within a sequence, if one does
  Index repaired = 0;                   // sequences that had missing values
  Index skipped = 0;                    // sequences left without a step or a target
  std::vector<std::string> details;     // lines that say how it was read
  std::vector<std::string> notes;
};

// The path may be a folder. Tells the format from the first file's name or its first bytes, and reads all as one set.
DataFile read_data_file(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace lockstep
