// The cells of one row of a table.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/data/text/numbers.hpp"
#include "kernels/runtime/numeric.hpp"

namespace lockstep {

struct Dialect {
  char separator = ',';      // ' ' for runs of spaces and tabs
  bool wide_gaps = false;    // with ' ': one space alone is part of a cell
  bool joins_clock = false;  // with ' ': a time of day belongs to the date before it
  bool hash_starts_comments = true;
  bool may_have_terminator = false;  // then it is looked for
  char terminator = '\0';            // ends the rows without separating their cells, as the semicolon in "1,2,3;"
};

// Takes cells from left to right. In memory the row must be followed by "\n".
class Cells {
 public:
  Cells(std::string_view row, Dialect dialect) : at_(row.data()), end_(at_ + row.size()), dialect_(dialect) {
    if (dialect.terminator != '\0') leave_out_terminator();
    if (dialect.separator == ' ') pass_gap(at_);
  }

  bool done() const { return at_ > end_; }
  // Where the next cell begins. Skipping is for cells that another object has taken from the same place.
  const char* place() const { return at_; }
  void skip(std::size_t bytes) { at_ += bytes; }

  // Takes the cell only if it is a plain number, such as -12.5e-3, within the range of fp32.
  bool take_number(char mark, double& value);
  // Takes such cells until `values` is full or another kind comes, and returns how many it took.
  Index take_numbers(char mark, std::span<float> values);

  // Returns the cell without quotes and surrounding spaces, or "" once done(). It is valid until the next call.
  std::string_view take();

  // Whether a cell that was taken began with a quote that the row never closes.
  bool open_quote() const { return open_quote_; }

 private:
  void leave_out_terminator();
  bool ends_cell(const char* at) const;
  void pass_separator(const char* at);
  void pass_gap(const char* at);
  std::string_view take_quoted(const char* at);
  const char* end_of_word(const char* at) const;

  const char* at_;
  const char* end_;
  Dialect dialect_;
  std::string unquoted_;
  bool open_quote_ = false;
};

// Removes the separators and blanks at its end.
std::string_view without_empty_cells(std::string_view row, char separator);
// Whether the row goes on in the next line.
bool ends_within_quotes(std::string_view row, Dialect dialect);

}  // namespace lockstep
