// NumPy's .npy format, versions 1 to 3: a magic string, a Python dict that gives the type, order and shape, then the
// elements.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/io/files.hpp"
#include "kernels/runtime/numeric.hpp"

namespace lockstep {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// An array mapped into memory. Elements are numbered in C order, whatever the file's order and byte order. Copies share
// the mapping, and any thread may read.
class NpyArray {
 public:
  enum class Kind { floating, integer, boolean, text };

  // Anything wrong with the file is an InputError.
  explicit NpyArray(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  const std::vector<Index>& shape() const { return shape_; }
  std::string shape_text() const;  // as NumPy prints it: "(3, 4)"
  Index size() const { return size_; }
  Kind kind() const { return kind_; }
  std::string dtype() const;  // "float32", "uint8", "bool", "str"
  // A view with two axes exchanged.
  NpyArray swap_axes(std::size_t one, std::size_t other) const;

  // Reads the elements from `first` on, which must not be text. A value beyond fp32's range becomes infinite.
  void read(Index first, std::span<float> values) const;
  double number(Index element) const;
  // An element of any kind, as UTF-8 text.
  std::string text(Index element) const;
  // Throws an InputError that begins "FILE: ".
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  void set_type(std::string_view descr);
  const char* address(Index element) const;
  template <class Number>
  void convert(const char* from, Index stride, std::span<Number> values) const;

  std::filesystem::path path_;
  MappedFile file_;
  const char* elements_ = nullptr;
  std::vector<Index> shape_;
  std::vector<Index> strides_;  // in bytes
  Index size_ = 1;
  Kind kind_ = Kind::floating;
  char code_ = 'f';  // NumPy's letter for the type
  Index element_bytes_ = 0;
  bool big_endian_ = false;
  bool contiguous_ = true;  // consecutive elements are neighbours in the file
};

// Decides by the file's name, or else by its first bytes.
bool is_npy_file(const std::filesystem::path& path);

// The start of a file of fp32 values in C order, with two or more axes.
std::string float_npy_header(const std::vector<Index>& shape);

}  // namespace lockstep
