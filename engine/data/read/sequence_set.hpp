#pragma once

#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include "engine/data/source.hpp"
#include "engine/data/text/dictionary.hpp"
#include "engine/io/npy.hpp"

namespace lockstep {

// A matrix of fp32 values. Its first rows may be a mapped array's, and the rest are held in memory.
struct Rows {
  Index cols = 0;
  std::optional<NpyArray> mapped;
  GrowingArray<float> held;

  Index mapped_count() const { return mapped ? mapped->size() / cols : 0; }
  Index count() const { return cols == 0 ? 0 : mapped_count() + held.size() / cols; }

  // The rows must be either all mapped, and are then read into `scratch`, or all held.
  std::span<const float> read(Index first, Index rows, std::vector<float>& scratch) const {
    const Index held_from = mapped_count();
    if (first >= held_from) return {held.begin() + (first - held_from) * cols, static_cast<std::size_t>(rows * cols)};
    scratch.resize(rows * cols);
    mapped->read(first * cols, scratch);
    return scratch;
  }

  // Calls visit(first row, values) for pieces that fit the cache, since a run may be larger than RAM.
  template <class Visit>
  void for_each_piece(Index first, Index rows, const Visit& visit) const {
    std::vector<float> scratch;
    const Index piece = std::max<Index>((Index{1} << 14) / std::max<Index>(cols, 1), 1);
    for (Index row = first; row < first + rows && cols > 0; row += piece) {
      visit(row, read(row, std::min(piece, first + rows - row), scratch));
    }
  }

  std::span<float> held_rows(Index first, Index rows) {
    return {held.begin() + (first - mapped_count()) * cols, static_cast<std::size_t>(rows * cols)};
  }
};

// Consecutive rows of one sequence: all of it, a window, or a part.
struct RowRange {
  Index sequence = 0;  // from 0, in the order of first appearance in the file
  Index first = 0;
  Index length = 0;

  Index last() const { return first + length - 1; }
};

// The line of each row or sequence of a text file, kept as runs of evenly spaced lines.
class LineNumbers {
 public:
  void push_back(Index line);
  Index operator[](Index item) const;
  bool empty() const { return count_ == 0; }
  Index size() const { return count_; }

 private:
  struct Run {
    Index item = 0;
    Index line = 0;
    Index spacing = 1;
  };
  std::vector<Run> runs_;
  Index count_ = 0;
};

enum class ChannelRole {
  observed,
  known,   // in advance
  target,  // for a forecast; these come in the order of the targets
  fixed,   // from the static table
};

// A column of a table's inputs.
struct Channel {
  std::string name;
  ChannelRole role = ChannelRole::observed;
  // If it is categorical, a value is a number in `categories`, NaN where it is missing, or -1 for none of them, which
  // is what MissingPolicy::zero writes.
  bool categorical = false;
  std::vector<std::string> categories;
};

enum class TimeKind {
  none,
  number,
  clock,  // seconds since midnight, or a duration
  date,   // seconds since 1970. A month, a quarter or a day is its first moment
};

// Sequences of any lengths with their targets, as a file has them: nothing is standardised.
struct SequenceSet {
  struct File {
    std::filesystem::path path;
    Index first_item = 0;  // in `lines`
  };

  std::filesystem::path path;  // for messages: the file, the folder, or "a.csv and 2 more"
  Rows inputs;                 // [steps, channels]. Rows that no sequence covers are never read
  std::vector<RowRange> sequences;
  std::vector<Channel> channels;  // one for each column of `inputs`; empty for .ts files and arrays

  Task task = Task::regress;
  Rows targets;  // values, or a class's number; NaN where there is none. No columns if the file has no targets
  bool targets_by_step = false;  // a row for each row of `inputs`, not for each RowRange::sequence
  std::vector<std::string> classes;

  // These say where each row came from in the file.
  bool is_table = false;
  std::string id_name;
  TextList ids;             // by RowRange::sequence; may be empty
  TextList times;           // of a table, as written, by place; may be empty
  LineNumbers lines;        // of a table by place, of a .ts file by RowRange::sequence
  std::vector<File> files;  // that have those lines
  // The original place of each held row, or empty if no row was moved. A place is a row's number in its table, or in
  // the other formats a step's number in its sequence.
  GrowingArray<std::uint32_t> places;

  // With ReadOptions::keep_moments, each row's time as a number, by place; empty if there is no time. Within a sequence
  // it falls only where a clock was put back. Windows of one row are not put in order, though, unless they forecast.
  GrowingArray<double> moments;
  TimeKind time_kind = TimeKind::none;
  bool zoned = false;  // the times name their zone, and the moments are in UTC

  // Numbers the places of `count` more held rows from 0, so that those rows can be moved.
  void add_places(Index count) {
    std::uint32_t* const first = places.grow(count);
    std::iota(first, first + count, 0U);
  }
  Index target_row(const RowRange& sample) const { return targets_by_step ? sample.last() : sample.sequence; }
  Index place_of(const RowRange& sequence, Index row) const;
  double moment_of(Index row) const { return moments[places.empty() ? row : places[row]]; }
  // Call it before a file's first line is added.
  void add_file(const std::filesystem::path& file) { files.push_back({file, lines.size()}); }
  // These take an item of `lines`. The second gives "FILE:LINE".
  const std::filesystem::path& file_of(Index item) const;
  std::string file_and_line(Index item) const;
  // These describe a whole sequence or, with `row`, the window or step that ends there.
  SampleOrigin origin_of(const RowRange& sequence, std::optional<Index> row) const;
  std::string id_of(const RowRange& sequence, std::optional<Index> row) const;
};

}  // namespace lockstep
