// The fused MLP's matrices and their products.
//
// A multiprocessor does four times as many multiply-adds a cycle as it reads values from shared memory. So a thread
// takes a tile of 4 x 4 results, and each eight 16-byte reads feed 64 multiply-adds.
#pragma once

#include "kernels/runtime/numeric.hpp"

namespace lockstep::mlp {

constexpr int kSide = 4;

struct alignas(16) Four {
  float values[kSide];

  LOCKSTEP_HOST_DEVICE float& operator[](int index) { return values[index]; }
  LOCKSTEP_HOST_DEVICE float operator[](int index) const { return values[index]; }
};

struct Tile {
  Four rows[kSide];
};

// Where a matrix lies in the block's memory, counted in Fours. The first rows of all its tiles come first, then all
// the second rows, and so on. With an odd stride, threads that take neighbouring tiles read different banks whether
// they are neighbours across or down.
struct Tiled {
  int begin = 0;
  int stride = 0;
  int plane = 0;

  // Takes its place at `end`, and moves that on.
  static Tiled place(int rows, int cols, int& end) {
    const int stride = ceil_div(cols, kSide) | 1;
    const Tiled matrix{end, stride, ceil_div(rows, kSide) * stride};
    end += kSide * matrix.plane;
    return matrix;
  }

  LOCKSTEP_HOST_DEVICE int four(unsigned row, int tile_col) const {
    return begin + row % kSide * plane + row / kSide * stride + tile_col;
  }
  LOCKSTEP_HOST_DEVICE float& element(Four* memory, int row, unsigned col) const {
    return memory[four(row, col / kSide)][col % kSide];
  }
};

// Divides by a multiplication, as a GPU has no instruction for it. Exact while value * divisor is below 2^32.
struct Divisor {
  int divisor = 1;
  std::uint32_t inverse = 0;

  static Divisor of(int divisor) { return {divisor, divisor == 1 ? 0 : UINT32_MAX / divisor + 1}; }
  LOCKSTEP_HOST_DEVICE int quotient(std::uint32_t value) const {
    return static_cast<int>(divisor == 1 ? value : std::uint64_t{value} * inverse >> 32);
  }
};

// c = a b, with sizes in tiles. A product with few results would leave most threads idle, so 2^split neighbouring
// threads share each tile's sum.
struct Product {
  Tiled a;
  Tiled b;
  Tiled c;
  int tiles = 0;
  Divisor across;
  int depth = 0;
  int split = 0;  // 0, or from 2 to 5

  static Product plan(Tiled a, Tiled b, Tiled c, int rows, int cols, int inner, int threads) {
    Product product{a,
                    b,
                    c,
                    ceil_div(rows, kSide) * ceil_div(cols, kSide),
                    Divisor::of(ceil_div(cols, kSide)),
                    ceil_div(inner, kSide)};
    for (int split = 2; split <= 5 && product.tiles << split <= threads && 1 << split <= product.depth; ++split) {
      product.split = split;
    }
    return product;
  }
};

template <bool Transpose>
LOCKSTEP_HOST_DEVICE Tile load_tile(const Four* memory, const Tiled& matrix, int tile_row, int tile_col) {
  const Four* first =
      memory + matrix.begin + (Transpose ? tile_col : tile_row) * matrix.stride + (Transpose ? tile_row : tile_col);
  Tile tile;
  for (int row = 0; row < kSide; ++row) {
    const Four values = first[row * matrix.plane];
    // On a GPU, turning a tile only renames registers.
    for (int col = 0; col < kSide; ++col) (Transpose ? tile.rows[col][row] : tile.rows[row][col]) = values[col];
  }
  return tile;
}

// Calls finish(place in c, first column, sums) for each Four of the result.
template <bool TransposeA, bool TransposeB, class Team, class Finish>
LOCKSTEP_HOST_DEVICE void multiply(const Team& team, Four* memory, const Product product, const Finish& finish) {
  const int sharers = 1 << product.split;
  for (int item = team.thread(); item < product.tiles * sharers; item += team.size()) {
    const int tile = item >> product.split;
    const int part = item & (sharers - 1);
    const int tile_row = product.across.quotient(tile);
    const int tile_col = tile - tile_row * product.across.divisor;
    Tile sums{};
    for (int inner = part; inner < product.depth; inner += sharers) {
      const Tile a = load_tile<TransposeA>(memory, product.a, tile_row, inner);
      const Tile b = load_tile<TransposeB>(memory, product.b, inner, tile_col);
      for (int k = 0; k < kSide; ++k) {
        for (int row = 0; row < kSide; ++row) {
          for (int col = 0; col < kSide; ++col) sums.rows[row][col] += a.rows[row][k] * b.rows[k][col];
        }
      }
    }

    const auto finish_row = [&](int row, Four values) {
      finish(memory[product.c.four(tile_row * kSide + row, tile_col)], tile_col * kSide, values);
    };
    if (sharers == 1) {
      for (int row = 0; row < kSide; ++row) finish_row(row, sums.rows[row]);
    } else {
      const Four values = team.add_shares(sums, sharers, product.tiles * sharers);
      if (part < kSide) finish_row(part, values);
    }
  }
}

}  // namespace lockstep::mlp
