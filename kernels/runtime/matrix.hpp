#pragma once

#include <type_traits>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// A row-major view of memory that someone else owns, on any device. A vector is one row.
template <class Byte>
struct BasicMatrix {
  template <class T>
  using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;

  Byte* data = nullptr;
  DType dtype = DType::f32;
  Index rows = 0;
  Index cols = 0;
  Index stride = cols;  // elements from one row to the next

  // Optional arguments are left as the default view.
  LOCKSTEP_HOST_DEVICE bool present() const { return data != nullptr; }
  LOCKSTEP_HOST_DEVICE Index size() const { return rows * cols; }
  bool contiguous() const { return rows <= 1 || stride == cols; }
  std::size_t bytes() const { return size() * size_of(dtype); }

  template <class T>
  LOCKSTEP_HOST_DEVICE Element<T>* at(Index row = 0, Index col = 0) const {
    return reinterpret_cast<Element<T>*>(data) + row * stride + col;
  }

  BasicMatrix row_range(Index first, Index count) const {
    require(first >= 0 && count >= 0 && first + count <= rows, "a row range lies within its matrix");
    return {data + first * stride * size_of(dtype), dtype, count, cols, stride};
  }

  BasicMatrix col_range(Index first, Index count) const {
    require(first >= 0 && count >= 0 && first + count <= cols, "a column range lies within its matrix");
    return unchecked_cols(first, count);
  }

  // col_range for device code, which cannot throw.
  LOCKSTEP_HOST_DEVICE BasicMatrix unchecked_cols(Index first, Index count) const {
    return {data + first * size_of(dtype), dtype, rows, count, stride};
  }

  BasicMatrix reshaped(Index new_rows, Index new_cols) const {
    require(contiguous() && new_rows * new_cols == size(), "a reshape keeps every element of a contiguous matrix");
    return {data, dtype, new_rows, new_cols, new_cols};
  }

  template <class Other>
  bool same_shape(const BasicMatrix<Other>& other) const {
    return rows == other.rows && cols == other.cols;
  }

  // A Matrix is also a ConstMatrix.
  template <class Other, class = std::enable_if_t<std::is_const_v<Other> && !std::is_const_v<Byte>>>
  LOCKSTEP_HOST_DEVICE operator BasicMatrix<Other>() const {
    return {data, dtype, rows, cols, stride};
  }
};

using Matrix = BasicMatrix<std::byte>;
using ConstMatrix = BasicMatrix<const std::byte>;

}  // namespace lockstep
