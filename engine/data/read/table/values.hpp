// Numbers whose meaning depends on the rest of the file: is 1,234 over a thousand?
#pragma once

#include "engine/data/read/table/layout.hpp"

namespace lockstep {

// A table has one decimal mark. The first number that can be read in only one way shows which it is.
class NumberParser {
 public:
  // `remembered` is the mark of another table, which decides where this one is ambiguous.
  NumberParser(const TableLayout& layout, const TableColumns& columns, const ReadOptions& options,
               std::optional<char> remembered, const TextLines& lines);

  // '\0' while no number has had one.
  char mark() const { return mark_; }
  // Says how the first number such as 1,234 was read, if that was as thousands and the user had not said so.
  const std::string& note_on_thousands() const { return note_on_thousands_; }
  // Returns nothing if the cell is not a number.
  std::optional<double> read(std::string_view cell, const Column& column);

 private:
  void resolve_ambiguity(std::string_view cell, const Column& column);

  const TextLines& lines_;
  char separator_;
  char mark_;
  bool mark_is_given_;
  std::optional<char> remembered_;
  std::string note_on_thousands_;
};

}  // namespace lockstep
