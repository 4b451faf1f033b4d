// Where a table's header and data are, among title rows, comments and units.
#pragma once

#include "engine/data/read/data_file.hpp"
#include "engine/data/read/table/head.hpp"

namespace lockstep {

struct TableLayout {
  Dialect dialect;
  Index width = 0;
  std::vector<std::string> names;  // none without a header; "" for a column that it leaves unnamed
  std::string header_text;         // as written, so that a repeated header is recognised
  Index header_line = 0;
  Index first_line = 0;         // of the data
  std::vector<HeadRow> sample;  // the first rows of data, each of `width` cells
  bool sample_is_all = false;
  std::vector<std::pair<Index, std::string>> notes;  // each with its line
};

// Only looks ahead in `lines`. A row that holds the `expected` names is the header.
TableLayout find_layout(TextLines& lines, const ReadOptions& read, const NameSet& expected);

}  // namespace lockstep
