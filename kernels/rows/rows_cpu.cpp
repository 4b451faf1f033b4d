#include <array>

#include "kernels/rows/rows.hpp"
#include "kernels/runtime/cpu/math.hpp"

namespace lockstep {

void run_on_cpu(const AddRows& op, int /*threads*/) {
  constexpr Index kPiece = 1024;  // its sums stay in the L1 cache
  const bool rounded = op.sum.dtype == DType::bf16;
  for (Index first = 0; first < op.sum.cols; first += kPiece) {
    const Index count = std::min(kPiece, op.sum.cols - first);
    std::array<float, kPiece> sums{};
    for (int index = 0; index < op.count; ++index) {
      const ConstMatrix row = op.row(index);
      for (Index i = 0; i < count; ++i)
        sums[i] += rounded ? row.at<BFloat16>(0, first + i)->to_float() : *row.at<float>(0, first + i);
    }
    if (rounded) {
      std::transform(sums.begin(), sums.begin() + count, op.sum.at<BFloat16>(0, first), BFloat16::from);
    } else {
      std::copy_n(sums.begin(), count, op.sum.at<float>(0, first));
    }
  }
}

void run_on_cpu(const CopySegments& op, int /*threads*/) {
  for (const Segment& segment : std::span(op.segments, op.count)) std::copy_n(segment.from, segment.count, segment.to);
}

void copy_segments(std::span<const Segment> segments, Stream& stream) {
  while (!segments.empty()) {
    CopySegments op{.count = static_cast<int>(std::min<std::size_t>(segments.size(), CopySegments::kMostSegments))};
    std::copy_n(segments.begin(), op.count, std::begin(op.segments));
    launch(op, stream);
    segments = segments.subspan(op.count);
  }
}

}  // namespace lockstep
