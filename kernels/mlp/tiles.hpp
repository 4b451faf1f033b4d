// The fused MLP's matrices and their products.
//
// A multiprocessor does four times as many multiply-adds a cycle as it reads values from shared memory. So a thread
// takes a tile of 4 x 4 results, and each eight 16-byte reads feed 64 multiply-adds.
#pragma once

#include "kernels/runtime/numeric.hpp"

// For loops that mostly run once or twice. Unrolled, they would cost more in set-up and in the instruction cache.
#ifdef __CUDA_ARCH__
#define LOCKSTEP_NO_UNROLL _Pragma("unroll 1")
#else
#define LOCKSTEP_NO_UNROLL
#endif

namespace lockstep::mlp {

constexpr int kSide = 4;

struct alignas(16) Vec4 {
  float values[kSide];

  LOCKSTEP_HOST_DEVICE float& operator[](int index) { return values[index]; }
  LOCKSTEP_HOST_DEVICE float operator[](int index) const { return values[index]; }
};

struct Tile {
  Vec4 rows[kSide];

  // On a GPU this only renames registers.
  LOCKSTEP_HOST_DEVICE Tile transposed() const {
    Tile result;
    for (int row = 0; row < kSide; ++row) result.rows[row] = {{rows[0][row], rows[1][row], rows[2][row], rows[3][row]}};
    return result;
  }

  LOCKSTEP_HOST_DEVICE void add_product(const Tile& a, const Tile& b) {
    for (int k = 0; k < kSide; ++k) {
      for (int row = 0; row < kSide; ++row) {
        for (int col = 0; col < kSide; ++col) rows[row][col] += a.rows[row][k] * b.rows[k][col];
      }
    }
  }
};

// Where a matrix lies in the block's memory, counted in Vec4s. The first rows of all its tiles come first, then all
// the second rows, and so on. With an odd stride, threads that take neighbouring tiles read different banks whether
// they are neighbours across or down.
struct Tiled {
  int begin = 0;
  int stride = 0;
  int plane = 0;

  // Places a matrix at `end`, and advances `end` past it.
  static Tiled place(int rows, int cols, int& end) {
    const int stride = ceil_div(cols, kSide) | 1;
    const Tiled matrix{end, stride, ceil_div(rows, kSide) * stride};
    end += kSide * matrix.plane;
    return matrix;
  }

  LOCKSTEP_HOST_DEVICE int vec4_index(unsigned row, int tile_col) const {
    return begin + row % kSide * plane + row / kSide * stride + tile_col;
  }
  LOCKSTEP_HOST_DEVICE float& element(Vec4* memory, int row, unsigned col) const {
    return memory[vec4_index(row, col / kSide)][col % kSide];
  }
  LOCKSTEP_HOST_DEVICE Tile load(const Vec4* memory, int tile_row, int tile_col) const {
    const Vec4* first = memory + begin + tile_row * stride + tile_col;
    return {{first[0], first[plane], first[2 * plane], first[3 * plane]}};
  }
};

// Divides by a multiplication, as a GPU has no instruction for it. It is exact while value * divisor is below 2^32.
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

// Calls finish(place in c, first column, sums) for each Vec4 of the result.
template <bool TransposeA, bool TransposeB, class Team, class Finish>
LOCKSTEP_HOST_DEVICE void multiply(Vec4* memory, const Product product, const Finish& finish) {
  const int split_threads = 1 << product.split;
  const int items = product.tiles * split_threads;
  LOCKSTEP_NO_UNROLL
  for (int item = Team::thread(); item < round_up(items, Team::kLanes); item += Team::kSize) {
    const int tile = item >> product.split;
    const int part = item < items ? item & (split_threads - 1) : product.depth + kSide;  // else it only fills its warp
    const int tile_row = product.across.quotient(tile);
    const int tile_col = tile - tile_row * product.across.divisor;
    Tile sums{};
    LOCKSTEP_NO_UNROLL
    for (int k = part; k < product.depth; k += split_threads) {
      sums.add_product(
          TransposeA ? product.a.load(memory, k, tile_row).transposed() : product.a.load(memory, tile_row, k),
          TransposeB ? product.b.load(memory, tile_col, k).transposed() : product.b.load(memory, k, tile_col));
    }

    Vec4* const first = memory + product.c.begin + tile_row * product.c.stride + tile_col;
    if (split_threads > 1) {
      const Vec4 values = Team::sum_split_tiles(sums, split_threads);
      if (part < kSide) finish(first[part * product.c.plane], tile_col * kSide, values);
    } else if (item < items) {
      for (int row = 0; row < kSide; ++row) finish(first[row * product.c.plane], tile_col * kSide, sums.rows[row]);
    }
  }
}

}  // namespace lockstep::mlp
