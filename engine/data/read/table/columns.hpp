// Which of a table's columns is what.
#pragma once

#include "engine/data/read/data_file.hpp"
#include "engine/data/read/table/layout.hpp"

namespace lockstep {

struct ColumnChoice {
  TableColumns columns;
  std::vector<std::string> ignored;   // all that are not read
  std::vector<std::string> unusable;  // those of them that the user did not ask to leave out, each with its reason
};

// The names that the header should have.
NameSet expected_names(const ReadOptions& options);

// By the user's flags, with every other column of numbers as an input; or to match `options.like`, by name where both
// tables have a header, and else by position.
ColumnChoice choose_columns(const TableLayout& layout, const ReadOptions& options, const TextLines& lines);

// From the first rows: text is a class, and a number is a value.
Task choose_task(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
                 const TextLines& lines);

}  // namespace lockstep
