// What an exchange does with rows of gradients. Both operations are bound by memory bandwidth.
#pragma once

#include <span>

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// sum = rows[0] + rows[1] + ..., in fp32 and in that order, so every rank that adds the same rows gets the same bits.
// The rows have the type and the length of `sum`, and one of them may be `sum` itself.
struct AddRows {
  static constexpr int kMostRows = 16;

  const std::byte* rows[kMostRows]{};  // NOLINT(modernize-avoid-c-arrays): device code indexes it
  int count = 0;
  Matrix sum;

  LOCKSTEP_HOST_DEVICE ConstMatrix row(int index) const { return {rows[index], sum.dtype, 1, sum.cols, sum.cols}; }
  void validate() const {
    require(count > 0 && count <= kMostRows && sum.rows == 1 && sum.dtype != DType::i32,
            "AddRows: from 1 to 16 rows of floating-point values");
  }
};

struct Segment {
  const float* from = nullptr;
  float* to = nullptr;
  Index count = 0;
};

// Many short copies in one launch.
struct CopySegments {
  static constexpr int kMostSegments = 64;

  Segment segments[kMostSegments]{};  // NOLINT(modernize-avoid-c-arrays): device code indexes it
  int count = 0;

  void validate() const { require(count > 0 && count <= kMostSegments, "CopySegments: from 1 to 64 segments"); }
};

// Takes any number of segments.
void copy_segments(std::span<const Segment> segments, Stream& stream);

void run_on_cpu(const AddRows& op, int threads);
void run_on_cuda(const AddRows& op, CudaStream& stream);
void run_on_cpu(const CopySegments& op, int threads);
void run_on_cuda(const CopySegments& op, CudaStream& stream);

}  // namespace lockstep
