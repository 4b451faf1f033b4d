#pragma once

#include <optional>

#include "engine/data/growing_array.hpp"
#include "engine/io/npy.hpp"

namespace lockstep {

// A matrix of fp32 values. Its first rows may be a mapped array's, and the rest are held in memory.
struct Rows {
  Index cols = 0;
  std::optional<NpyArray> mapped;
  GrowingArray<float> held;

  Index mapped_count() const { return mapped ? mapped->size() / cols : 0; }
  Index count() const { return cols == 0 ? 0 : mapped_count() + held.size() / cols; }

  // The rows must be either all mapped, and are then read into `scratch`, or all held.
  std::span<const float> read(Index first, Index rows, std::vector<float>& scratch) const {
    const Index held_from = mapped_count();
    if (first >= held_from) return {held.begin() + (first - held_from) * cols, static_cast<std::size_t>(rows * cols)};
    scratch.resize(rows * cols);
    mapped->read(first * cols, scratch);
    return scratch;
  }

  // Calls visit(first row, values) for pieces that fit the cache, since a run may be larger than RAM.
  template <class Visit>
  void for_each_piece(Index first, Index rows, std::vector<float>& scratch, const Visit& visit) const {
    const Index piece = std::max<Index>((Index{1} << 14) / std::max<Index>(cols, 1), 1);
    for (Index row = first; row < first + rows && cols > 0; row += piece) {
      visit(row, read(row, std::min(piece, first + rows - row), scratch));
    }
  }

  std::span<float> held_rows(Index first, Index rows) {
    return {held.begin() + (first - mapped_count()) * cols, static_cast<std::size_t>(rows * cols)};
  }
};

}  // namespace lockstep
