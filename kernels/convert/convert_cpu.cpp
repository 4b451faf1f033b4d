#include <algorithm>

#include "kernels/convert/convert.hpp"
#include "kernels/runtime/cpu/math.hpp"
#include "kernels/runtime/host_floats.hpp"

namespace lockstep {
namespace {

template <class From, class To>
void convert(const Convert& op, int threads) {
  const Index shared = std::min(op.from.cols, op.to.cols);
  parallel_slices(shared, op.to.rows, threads, [&](Index first, Index count) {
    for (Index row = 0; row < op.to.rows; ++row) {
      const From* from = op.from.at<From>(row, first);
      To* to = op.to.at<To>(row, first);
      for (Index i = 0; i < count; ++i) {
        to[i] = rounded_to<To>(op.accumulate ? widened(to[i]) + widened(from[i]) : widened(from[i]));
      }
    }
  });
  if (op.accumulate) return;
  for (Index row = 0; row < op.to.rows; ++row) std::fill_n(op.to.at<To>(row, shared), op.to.cols - shared, To{});
}

}  // namespace

void run_on_cpu(const Convert& op, int threads) {
  with_host_type(op.from.dtype, [&]<class From>(From) {
    with_host_type(op.to.dtype, [&]<class To>(To) { convert<From, To>(op, threads); });
  });
}

}  // namespace lockstep
