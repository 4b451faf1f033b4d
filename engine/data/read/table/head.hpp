// The first rows of a table, from which its separator, its header and the kinds of its columns are worked out.
#pragma once

#include <set>
#include <vector>

#include "engine/data/read/table/cells.hpp"

namespace lockstep {

using NameSet = std::set<std::string>;  // each folded

enum class CellContent { empty, missing, number, boolean, timestamp, text };

CellContent kind_of(std::string_view cell);

struct HeadCell {
  std::string text;
  CellContent kind = CellContent::empty;

  // For a guess at the table's form, before its decimal mark is known.
  std::optional<double> number() const;
  bool is_value() const {
    return kind == CellContent::number || kind == CellContent::boolean || kind == CellContent::timestamp;
  }
};

struct HeadRow {
  Index line = 0;
  Index last_line = 0;
  std::string_view text;
  bool is_comment = false;  // it began with "#", which its cells leave out
  std::vector<HeadCell> cells;

  Index filled() const;
  Index count_of(const NameSet& names) const;
  Index extent() const;  // up to its last cell that is not empty
};

struct Head {
  Dialect dialect;
  std::vector<HeadRow> rows;  // without the empty ones
  Index usual_cells = 0;      // in the rows that hold most of the numbers
  Index digits = 0;           // in those rows' numbers and dates
  bool complete = false;      // all of the text was split
};

// Whether the row is empty, has only separators, or is a ruled line.
bool is_empty_row(std::string_view row);
// A "#" may begin a comment, but also a spreadsheet's error value or the name of a column.
bool is_comment_row(std::string_view row, Dialect dialect);

// Ids such as #12 make most rows begin with "#", and then it cannot mean a comment. Here and below, `text` is whole
// lines.
bool has_hash_ids(std::string_view text);
// The separator, unless it is given, is the one that shows most of the `expected` names in a
// row, and then leaves most digits in whole numbers and dates.
Head split_head(std::string_view text, Dialect dialect, std::optional<char> separator, const NameSet& expected);
// The same for a table without a number, in which only the `expected` names show the separator and the width.
Head split_head_of_text(std::string_view text, const NameSet& expected);
Head split_head(std::string_view text, Dialect dialect, Index most_rows);

}  // namespace lockstep
