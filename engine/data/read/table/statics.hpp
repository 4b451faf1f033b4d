// A table with a row for each id, whose columns become inputs of every step of that id.
#pragma once

#include "engine/data/read/table/layout.hpp"

namespace lockstep {

class StaticTable {
 public:
  // Opens the table that the options name. Without one, it has the rows that the training columns remember, or none.
  explicit StaticTable(const ReadOptions& options);

  // Those of its header. An option may name these although the main table lacks them.
  const NameSet& names() const { return names_; }

  // Adds the channels to a set that has its ids and sequences, and records the table in `columns`. Returns whether a
  // value that it added is missing.
  bool join(SequenceSet& set, TableColumns& columns, std::vector<std::string>& notes);

 private:
  std::vector<std::string> own_among(const std::vector<std::string>& entries) const;
  std::vector<std::string> id_columns(const SequenceSet& set, const TableColumns& main) const;
  StaticRows read_rows(const SequenceSet& set, const TableColumns& main, std::vector<std::string>& notes);
  // By RowRange::sequence.
  std::vector<const std::vector<std::string>*> rows_of_ids(const SequenceSet& set, const StaticRows& statics,
                                                           std::vector<std::string>& notes) const;
  std::string name() const;

  const ReadOptions& options_;
  std::optional<TextLines> lines_;
  TableLayout layout_;
  NameSet names_;
};

}  // namespace lockstep
