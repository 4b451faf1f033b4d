// Most of a table's time goes to parsing numbers, and that depends on no other row. So several threads parse the text
// ahead of the scanner, which does all else in the file's order, and which would get the same values by itself.
#pragma once

#include <vector>

#include "engine/data/read/table/cells.hpp"
#include "engine/data/text/lines.hpp"

namespace lockstep {

class NumberLookahead {
 public:
  // For each column, `widths` has how many adjacent ones from there on the scanner takes as numbers in one call.
  NumberLookahead(TextLines& lines, Dialect dialect, std::vector<Index> widths, int threads);

  // Call it between rows, as it may move the lines' text. What is a number under no mark is the same under either.
  void refill(char mark);
  // As Cells::take_numbers, for the cells of the last line given, from `column` on.
  Index take_numbers(Cells& cells, Index column, char mark, std::span<float> values);

 private:
  // The result of one call of Cells::take_numbers. Places are offsets in the file's text.
  struct Run {
    std::size_t begin = 0;
    std::size_t end = 0;
    Index column = 0;
    Index first_value = 0;
    Index count = 0;
  };
  // Whole lines, for one thread.
  struct alignas(64) Piece {
    std::string_view text;
    std::vector<Run> runs;
    std::vector<float> values;
  };

  void parse(Piece& piece, char mark) const;
  const Run* first_run_from(std::size_t place);

  TextLines& lines_;
  Dialect dialect_;
  std::vector<Index> widths_;
  std::vector<Piece> pieces_;  // none if there are too few threads
  std::size_t parsed_until_ = 0;
  std::size_t next_piece_ = 0;
  std::size_t next_run_ = 0;
};

}  // namespace lockstep
