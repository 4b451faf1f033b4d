#pragma once

#include <string>
#include <vector>

namespace lockstep::report {

struct Slice {
  double amount = 0;
  const char* colour = "neutral";
};

struct TableRow {
  std::vector<std::string> cells;  // plain text
  std::vector<Slice> bar;          // drawn after them, on one scale for all rows
  bool blamed = false;
};

struct Table {
  std::string title;
  std::string caption;
  std::vector<std::string> headings;
  std::size_t columns_of_words = 1;  // the rest hold numbers, and are set to the right
  std::vector<TableRow> rows;
};

// Nothing if it has no rows.
std::string table_html(const Table& table);

}  // namespace lockstep::report
