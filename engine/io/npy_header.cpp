#include "engine/io/npy_header.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "engine/io/parse_number.hpp"
#include "kernels/runtime/errors.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kLargestHeader = kMebibyte;
constexpr std::size_t kMostAxes = 64;  // as in NumPy

[[noreturn]] void malformed(const std::string& key) {
  throw InputError("its header has no usable '" + key + "'; save it again with numpy.save");
}

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// All that follows the key and its colon.
std::string_view value_of(std::string_view dict, const std::string& key) {
  const std::size_t at = dict.find(key);
  if (at == std::string_view::npos) malformed(key);
  const std::string_view rest = without_leading(dict.substr(at + key.size()), "'\" ");
  if (!rest.starts_with(':')) malformed(key);
  return without_leading(rest.substr(1), " ");
}

std::string descr_in(std::string_view dict) {
  const std::string_view value = value_of(dict, "descr");
  if (value.starts_with('[')) {
    throw InputError("it is a structured array; convert it with numpy.lib.recfunctions.structured_to_unstructured");
  }
  const std::size_t end = value.find_first_of("'\"", 1);
  if (value.find_first_of("'\"") != 0 || end == std::string_view::npos) malformed("descr");
  return std::string(value.substr(1, end - 1));
}

std::vector<Index> shape_in(std::string_view dict) {
  std::string_view rest = value_of(dict, "shape");
  if (!rest.starts_with('(')) malformed("shape");
  std::vector<Index> shape;
  for (rest = without_leading(rest.substr(1), " "); !rest.starts_with(')');) {
    const std::size_t digits = rest.size() - without_leading(rest, "0123456789").size();
    const std::optional<Index> size = parse_number<Index>(rest.substr(0, digits));
    if (!size || shape.size() == kMostAxes) malformed("shape");
    shape.push_back(*size);
    rest = without_leading(rest.substr(digits), "L, ");  // Python 2 wrote 3L
  }
  return shape;
}

}  // namespace

NpyHeader parse_npy_header(std::string_view file) {
  if (file.starts_with("PK")) {
    throw InputError("this is an .npz archive, which cannot be mapped; unzip it, and give the .npy files inside");
  }
  constexpr std::size_t kLengthAt = kNpyMagic.size() + 2;
  if (!file.starts_with(kNpyMagic) || file.size() < kLengthAt + sizeof(std::uint32_t)) {
    throw InputError("this is not a .npy file, or it was cut short; save the array with numpy.save");
  }
  const int version = static_cast<unsigned char>(file[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    throw InputError("its .npy version is " + std::to_string(version) + ", and Lockstep reads 1 to 3");
  }
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, file.data() + kLengthAt, length_bytes);
  if (length > kLargestHeader) throw InputError("its header is over the limit of 1 MiB");
  const std::string_view dict = file.substr(kLengthAt + length_bytes, length);
  if (dict.size() < length) throw InputError("it ends within its header; was the file cut short?");

  const std::string_view order = value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) malformed("fortran_order");
  return {descr_in(dict), order.starts_with("True"), shape_in(dict),
          static_cast<Index>(kLengthAt + length_bytes + length)};
}

std::string float_npy_header(const std::vector<Index>& shape) {
  // Version 1.0, then the length of the dict. NumPy wants the elements to begin at a multiple of 64 bytes.
  constexpr int kDictBytes = 128 - 10;
  const std::string dict =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}), }}", fmt::join(shape, ", "));
  require(shape.size() > 1 && dict.size() < kDictBytes, "the shape fits a header");
  return fmt::format("{}\1{:c}{:c}{:c}{:<{}}\n", kNpyMagic, 0, kDictBytes, 0, dict, kDictBytes - 1);
}

}  // namespace lockstep
