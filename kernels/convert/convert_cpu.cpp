#include <algorithm>

#include "kernels/convert/convert.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {
namespace {

float widen(float value) { return value; }
float widen(BFloat16 value) { return value.to_float(); }
void assign(float& to, float value) { to = value; }
void assign(BFloat16& to, float value) { to = BFloat16::from(value); }

template <class From, class To>
void convert(const Convert& op, int threads) {
  const Index shared = std::min(op.from.cols, op.to.cols);
  parallel_slices(shared, op.to.rows, threads, [&](Index first, Index count) {
    for (Index row = 0; row < op.to.rows; ++row) {
      const From* from = op.from.at<From>(row, first);
      To* to = op.to.at<To>(row, first);
      for (Index i = 0; i < count; ++i) assign(to[i], op.accumulate ? widen(to[i]) + widen(from[i]) : widen(from[i]));
    }
  });
  if (op.accumulate) return;
  for (Index row = 0; row < op.to.rows; ++row) std::fill_n(op.to.at<To>(row, shared), op.to.cols - shared, To{});
}

}  // namespace

void run_on_cpu(const Convert& op, int threads) {
  const bool to_bf16 = op.to.dtype == DType::bf16;
  if (op.from.dtype == DType::bf16) {
    to_bf16 ? convert<BFloat16, BFloat16>(op, threads) : convert<BFloat16, float>(op, threads);
  } else {
    to_bf16 ? convert<float, BFloat16>(op, threads) : convert<float, float>(op, threads);
  }
}

}  // namespace lockstep
