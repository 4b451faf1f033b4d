#include "engine/data/read/table/lookahead.hpp"

#include <algorithm>

#include "kernels/runtime/parallel.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kTextForAThread = std::size_t{1} << 18;

// Moves whole lines of about that many bytes out of `text`.
std::string_view take_lines(std::string_view& text, std::size_t bytes) {
  const std::string_view lines = text.substr(0, std::min(text.find('\n', bytes), text.size() - 1) + 1);
  text.remove_prefix(lines.size());
  return lines;
}

}  // namespace

NumberLookahead::NumberLookahead(TextLines& lines, Dialect dialect, std::vector<Index> widths, int threads)
    : lines_(lines), dialect_(dialect), widths_(std::move(widths)) {
  constexpr int kLeastThreads = 4;  // two, which often share a core, win only what handing the values over costs
  if (threads >= kLeastThreads) pieces_.resize(threads);
  while (!widths_.empty() && widths_.back() == 0) widths_.pop_back();
}

void NumberLookahead::refill(char mark) {
  if (pieces_.empty() || lines_.offset_of_next() < parsed_until_) return;
  std::string_view text = lines_.ahead(pieces_.size() * kTextForAThread);
  parsed_until_ = lines_.offset_of_next() + text.size();
  const std::size_t share = std::max(text.size() / pieces_.size(), kTextForAThread / 4);
  Index used = 0;
  for (Piece& piece : pieces_) {
    piece.text = take_lines(text, share);
    piece.runs.clear();
    used += piece.text.empty() ? 0 : 1;
  }
  for_each_in_parallel(used, [&](Index piece) { parse(pieces_[piece], mark); });
  next_piece_ = next_run_ = 0;
}

void NumberLookahead::parse(Piece& piece, char mark) const {
  // A number takes at least a digit and a separator.
  piece.values.resize(std::max(piece.values.size(), piece.text.size() / 2 + widths_.size()));
  Index filled = 0;
  for (std::string_view text = piece.text; !text.empty();) {
    const std::string_view line = take_lines(text, 0);
    Cells cells(line.substr(0, line.size() - 1), dialect_);
    for (Index column = 0; column < std::ssize(widths_) && !cells.done();) {
      const std::size_t begin = lines_.offset_of(cells.place());
      const Index count = cells.take_numbers(mark, std::span(piece.values).subspan(filled, widths_[column]));
      if (count > 0) {
        piece.runs.push_back({begin, lines_.offset_of(cells.place()), column, filled, count});
      } else {
        cells.take();
      }
      filled += count;
      column += std::max<Index>(count, 1);
    }
  }
}

const NumberLookahead::Run* NumberLookahead::first_run_from(std::size_t place) {
  for (; next_piece_ < pieces_.size(); ++next_piece_, next_run_ = 0) {
    const std::vector<Run>& runs = pieces_[next_piece_].runs;
    while (next_run_ < runs.size() && runs[next_run_].begin < place) ++next_run_;
    if (next_run_ < runs.size()) return &runs[next_run_];
  }
  return nullptr;
}

Index NumberLookahead::take_numbers(Cells& cells, Index column, char mark, std::span<float> values) {
  const std::size_t place = lines_.offset_of(cells.place());
  const Run* run = first_run_from(place);
  if (run == nullptr || run->begin != place || run->column != column) return cells.take_numbers(mark, values);
  std::copy_n(&pieces_[next_piece_].values[run->first_value], run->count, values.begin());
  cells.skip(run->end - run->begin);
  return run->count;
}

}  // namespace lockstep
