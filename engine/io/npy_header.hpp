#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
struct NpyHeader {
  std::string descr;
  bool fortran_order = false;
  std::vector<Index> shape;
  Index bytes = 0;  // before the first element
};

// Parses the start of a file. Anything wrong with it is an InputError that does not name the file.
NpyHeader parse_npy_header(std::string_view file);

// The start of a file of fp32 values in C order, with two or more axes.
std::string float_npy_header(const std::vector<Index>& shape);

}  // namespace lockstep
