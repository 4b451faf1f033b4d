#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/data/read/rows.hpp"
#include "engine/data/source.hpp"
#include "engine/data/text/dictionary.hpp"

namespace lockstep {

// Consecutive rows of one sequence: all of it, a window, or a part.
struct Stretch {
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

 private:
  struct Run {
    Index item = 0;
    Index line = 0;
    Index spacing = 1;
  };
  std::vector<Run> runs_;
  Index count_ = 0;
};

// Sequences of any lengths with their targets, as a file has them: nothing is standardised.
struct SequenceSet {
  std::filesystem::path path;
  Rows inputs;  // a row a step, a column a channel. Rows that no sequence covers are never read
  std::vector<Stretch> sequences;

  Task task = Task::regress;
  Rows targets;  // values, or a class's number; NaN where there is none. No columns if the file has no targets
  bool targets_by_step = false;  // a row for each row of `inputs`, not for each Stretch::sequence
  std::vector<std::string> classes;

  // What leads back to the file.
  bool is_table = false;
  std::string id_name;
  TextList ids;       // by Stretch::sequence; may be empty
  TextList times;     // of a table, as written, by place; may be empty
  LineNumbers lines;  // of a table by place, of a .ts file by Stretch::sequence
  // Of the held rows, if some were moved. A place is a row's number in its table, or else a step's in its sequence.
  GrowingArray<std::uint32_t> places;

  Index target_row(const Stretch& sample) const { return targets_by_step ? sample.last() : sample.sequence; }
  Index place_of(const Stretch& sequence, Index row) const;
  // Each is of a whole sequence, or with `row`, of the window or step that ends there.
  SampleOrigin origin_of(const Stretch& sequence, std::optional<Index> row) const;
  std::string id_of(const Stretch& sequence, std::optional<Index> row) const;
  Index position_of(const Stretch& sequence, std::optional<Index> row) const;
};

}  // namespace lockstep
