// Tables with a row for each time step, as people save them. docs/data.md has the rules. For each file, the stages are:
//
//   head, layout   the separator, the header and the first row of data, from the first lines
//   columns        which column is the id, the time, a target or an input
//   scanner        every row's values, in one pass (cells splits a row; values and times read its cells; lookahead
//                  parses the plain numbers on several threads)
//
// And then, for the rows of all files:
//
//   names          one id, class or category for all its spellings
//   grouping       each id's rows together, in time order
//   statics        the columns of the static table, joined by id
//   sequences      targets by sequence or by step, and missing values (or wide, if each row is a sequence)
//   remarks        what the user is told
#pragma once

#include "engine/data/read/table/times.hpp"
#include "engine/data/read/table/values.hpp"

namespace lockstep {

struct ColumnChoice {
  TableColumns columns;
  std::vector<std::string> ignored;    // all that are not read
  std::vector<std::string> unusable;   // those of them that the user did not ask to leave out, each with its reason
  std::vector<std::string> unmatched;  // those of them that hold numbers, and that the other table lacks
};

// The names that the header should have.
NameSet expected_names(const ReadOptions& options);

// Follows the user's options, and takes every other column of numbers as an input. With `options.training_columns` it
// matches those instead: by name if both tables have a header, and otherwise by position. `other` is what messages call
// the table that those came from.
ColumnChoice choose_columns(const TableLayout& layout, const ReadOptions& options, const TextLines& lines,
                            const NameSet& static_names, const std::string& other = "the training table");

// Decides from the first rows: a target of text is a class, and a number is a value.
Task choose_task(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
                 const TextLines& lines);

enum class RowMeaning { steps, doubtful_steps, likely_sequences, sequences };

// Whether a row is a time step or a whole sequence. Unless the user or the training table says so, it is a guess.
RowMeaning meaning_of_rows(const TableLayout& layout, const TableColumns& columns, Task task,
                           const ReadOptions& options);

// The rows of the files so far, in the files' order.
struct ScannedTable {
  SequenceSet set;                      // without its sequences and classes; the targets are by step
  GrowingArray<std::uint32_t> row_ids;  // numbers in `ids`; empty if there are none
  GrowingArray<double> times;
  Dictionary ids;
  Dictionary labels;
  std::map<Index, Dictionary> categories;  // by channel
  bool has_id_column = false;
  bool has_gaps = false;       // in the inputs or the targets
  std::string missing_target;  // the error for the first, unless another row gives its sequence's target
  Index dropped_rows = 0;      // for lack of an id or a time
  std::vector<std::string> notes;
  // What group_rows() found.
  bool interleaved = false;
  bool sorted = false;  // some rows were not in time order

  void note(Index place, std::string_view remark) {
    notes.push_back(fmt::format("{}:{}: {}", set.file_of(place).filename().string(), set.lines[place], remark));
  }
};

// What the scanner needs to know of one file.
struct TableFile {
  TextLines& lines;
  const TableLayout& layout;
  const TableColumns& columns;
  NumberParser& numbers;
  std::optional<std::string> id;  // of all its rows, if it has no column for that
  bool keeps_gaps = false;        // a missing value is no error, whatever the policy
};

// The pass over a file's text. It adds every row's values to `table`, whose set must have its task.
void scan_table(const TableFile& file, const ReadOptions& options, TimeParser& times, ScannedTable& table);

// Moves the ids, classes and categories from their dictionaries into the set, which must have its channels.
void settle_names(ScannedTable& table, const ReadOptions& options);

// Moves each id's rows together, in time order, and lists them as the set's sequences. Frees the rows' ids and times.
void group_rows(ScannedTable& table, TimeParser& times, const ReadOptions& options);

// Gives the file's sequences their targets, and repairs their gaps.
void finish_sequences(DataFile& file, const ScannedTable& table, const ReadOptions& options);

// Takes the place of group_rows() and finish_sequences() for a table in which a row is a sequence of one channel.
void turn_rows_into_sequences(DataFile& file, const ScannedTable& table, const ReadOptions& options);

// These are lines of DataFile::details. The forms list only what differs from a plain CSV file.
std::string describe_columns(const TableColumns& columns, const std::vector<std::string>& ignored);
std::vector<std::string> form_of(const TableFile& file);
std::vector<std::string> form_of(const ScannedTable& table, const TableColumns& columns);
std::vector<std::string> notes_on(const TableFile& file, const ColumnChoice& choice);

}  // namespace lockstep
