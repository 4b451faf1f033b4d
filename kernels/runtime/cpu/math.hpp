// Helpers for the CPU versions of operations: Eigen maps of matrices, and parallel loops.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <numeric>
#include <vector>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "kernels/runtime/matrix.hpp"

namespace lockstep {

using RowMajorFloats = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using FloatRow = Eigen::Array<float, 1, Eigen::Dynamic>;

template <class Byte>
auto as_eigen(const BasicMatrix<Byte>& view) {
  using Mapped = typename BasicMatrix<Byte>::template Element<RowMajorFloats>;
  return Eigen::Map<Mapped, Eigen::Unaligned, Eigen::OuterStride<>>(view.template at<float>(), view.rows, view.cols,
                                                                    Eigen::OuterStride<>(view.stride));
}

inline Matrix view_of(RowMajorFloats& values) {
  return {reinterpret_cast<std::byte*>(values.data()), DType::f32, values.rows(), values.cols()};
}

// `count` elements of one row, for elementwise arithmetic.
template <class Byte>
auto row_of(const BasicMatrix<Byte>& view, Index row, Index first, Index count) {
  using Mapped = typename BasicMatrix<Byte>::template Element<FloatRow>;
  return Eigen::Map<Mapped>(view.template at<float>(row, first), count);
}

template <class Byte>
auto row_of(const BasicMatrix<Byte>& view, Index row) {
  return row_of(view, row, 0, view.cols);
}

template <class... Views>
void require_fp32(const Views&... views) {
  require(((views.dtype == DType::f32) && ...), "the CPU computes in fp32");
}

// Gradients that vanish over a long sequence become denormal, and x86 is many times slower on those.
class FlushDenormals {
#ifdef __SSE__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushInputsAndResults); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushInputsAndResults = 0x8040;
  unsigned saved_ = _mm_getcsr();
#endif
};

// Calls body(first, count) once on each thread, for a slice of [0, total). `cost` is roughly the arithmetic operations
// of one item; small jobs stay on the calling thread. `body` must not throw.
template <class Body>
void parallel_slices(Index total, Index cost, int threads, const Body& body) {
  constexpr Index kLeastCostPerThread = 1 << 16;
  if (total == 0) return;
  const Index wanted = std::clamp<Index>(total * cost / kLeastCostPerThread, 1, threads);
  const Index size = ceil_div(total, wanted);
  const Index slices = ceil_div(total, size);
#pragma omp parallel for num_threads(threads) schedule(static) if (slices > 1)
  for (Index slice = 0; slice < slices; ++slice) {
    [[maybe_unused]] const FlushDenormals flush;
    body(slice * size, std::min(size, total - slice * size));
  }
}

template <class Body>
void parallel_for(Index total, Index cost, int threads, const Body& body) {
  parallel_slices(total, cost, threads, [&](Index first, Index count) {
    for (Index item = first; item < first + count; ++item) body(item);
  });
}

// The sum of term(0) to term(count - 1), which does not depend on the number of threads.
template <class Term>
double parallel_sum(Index count, Index cost, int threads, const Term& term) {
  std::vector<double> terms(count);
  parallel_for(count, cost, threads, [&](Index item) { terms[item] = term(item); });
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

}  // namespace lockstep
