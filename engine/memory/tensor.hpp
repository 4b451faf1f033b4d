#pragma once

#include <utility>

#include "engine/memory/caching_allocator.hpp"
#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// A contiguous matrix that owns its memory. Its values start undefined.
class Tensor {
 public:
  Tensor() = default;
  Tensor(CachingAllocator& allocator, Stream& stream, DType dtype, Index rows, Index cols)
      : buffer_(allocator.allocate(rows * cols * size_of(dtype), stream)), shape_{nullptr, dtype, rows, cols} {}

  Matrix view() const { return {buffer_.data(), shape_.dtype, shape_.rows, shape_.cols}; }
  operator Matrix() const { return view(); }
  operator ConstMatrix() const { return view(); }
  void reshape(Index rows, Index cols) { shape_ = shape_.reshaped(rows, cols); }

 private:
  Buffer buffer_;
  Matrix shape_;
};

// Waits for the stream, so it is for set-up and evaluation, not for the step.
template <class T>
std::vector<T> download(ConstMatrix matrix, Stream& stream) {
  require(matrix.contiguous() && size_of(matrix.dtype) == sizeof(T), "download: the matrix is a plain array of T");
  std::vector<T> values(matrix.size());
  stream.copy(values.data(), matrix.data, matrix.bytes());
  stream.synchronize();
  return values;
}

}  // namespace lockstep
