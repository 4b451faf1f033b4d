// The labs take rows of floats as spans, and the engine as matrices.
#pragma once

#include <span>

#include "kernels/runtime/matrix.hpp"

namespace lockstep::lab {

inline Matrix as_matrix(std::span<float> row) {
  return {reinterpret_cast<std::byte*>(row.data()), DType::f32, 1, std::ssize(row)};
}

inline std::span<float> as_span(Matrix row) { return {row.at<float>(), static_cast<std::size_t>(row.size())}; }

}  // namespace lockstep::lab
