#include <algorithm>

#include "kernels/staging/staging.hpp"

namespace lockstep {

void write_integers(std::span<const int> values, int* to, Stream& stream) {
  for (Index first = 0; first < std::ssize(values); first += WriteIntegers::kMostValues) {
    WriteIntegers op;
    op.count = static_cast<int>(std::min<Index>(std::ssize(values) - first, WriteIntegers::kMostValues));
    op.to = to + first;
    std::ranges::copy(values.subspan(first, op.count), op.values);
    launch(op, stream);
  }
}

void run_on_cpu(const ConvertSeveral& op, int threads) {
  for (int part = 0; part < op.count; ++part) run_on_cpu(op.parts[part], threads);
}

void run_on_cpu(const WriteIntegers& op, int /*threads*/) { std::copy_n(op.values, op.count, op.to); }

}  // namespace lockstep
