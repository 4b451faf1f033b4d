// Gives each column of a table its role: id, time, target or input.
#pragma once

#include "engine/data/read/table/layout.hpp"

namespace lockstep {

struct ColumnChoice {
  TableColumns columns;
  std::vector<std::string> ignored;   // all that are not read
  std::vector<std::string> unusable;  // those of them that the user did not ask to leave out, each with its reason
};

// The names that the header should have.
NameSet expected_names(const ReadOptions& options);

// Follows the user's options, and takes every other column of numbers as an input. With `options.training_columns` it
// matches those instead: by name if both tables have a header, and otherwise by position.
ColumnChoice choose_columns(const TableLayout& layout, const ReadOptions& options, const TextLines& lines);

// Decides from the first rows: a target of text is a class, and a number is a value.
Task choose_task(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
                 const TextLines& lines);

}  // namespace lockstep
