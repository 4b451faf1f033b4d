#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/data/text/timestamps.hpp"
#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// What the user said about a table.
struct TableOptions {
  // Each entry is a column's name, its number from 1, or a list of these with commas.
  std::vector<std::string> id;
  std::vector<std::string> time;
  std::vector<std::string> target;
  std::vector<std::string> drop;
  // These are detected from the file unless they are given.
  std::optional<char> separator;  // ' ' for runs of spaces and tabs
  std::optional<char> decimal;
  std::optional<DateOrder> dates;
  std::optional<Index> header_line;  // 0 for none

  bool names_columns() const { return !id.empty() || !time.empty() || !target.empty() || !drop.empty(); }
};

struct Column {
  std::string name;  // without a header, "column 3"
  Index position = 0;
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
};

inline std::vector<std::string> names_of(const std::vector<Column>& columns) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const Column& column : columns) names.push_back(column.name);
  return names;
}

}  // namespace lockstep
