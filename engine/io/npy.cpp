#include "engine/io/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "engine/io/parse_number.hpp"
#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/host_floats.hpp"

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

// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
struct NpyHeader {
  std::string descr;
  bool fortran_order = false;
  std::vector<Index> shape;
  Index bytes = 0;  // before the first element
};

// Parses the start of a file. Anything wrong with it is an InputError that does not name the file.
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

template <class Stored>
Stored load(const char* from, bool big_endian) {
  std::array<char, sizeof(Stored)> bytes;
  std::memcpy(bytes.data(), from, sizeof(Stored));
  if (big_endian) std::ranges::reverse(bytes);
  return std::bit_cast<Stored>(bytes);
}

template <class Stored, class Number>
void convert_from(const char* from, Index stride, bool big_endian, std::span<Number> values) {
  if (std::is_same_v<Stored, Number> && !big_endian && stride == sizeof(Stored)) {
    std::memcpy(values.data(), from, values.size_bytes());
    return;
  }
  for (Index i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<Number>(load<Stored>(from + i * stride, big_endian));
  }
}

}  // namespace

NpyArray::NpyArray(const std::filesystem::path& path) : path_(path), file_(path) {
  NpyHeader header;
  try {
    header = parse_npy_header(file_.bytes());
  } catch (const InputError& error) {
    fail(error.what());
  }
  set_type(header.descr);
  shape_ = header.shape;
  if (std::ranges::count(shape_, 0) > 0) fail(fmt::format("the array is empty: its shape is {}", shape_text()));

  const Index available = std::ssize(file_.bytes()) - header.bytes;
  const auto check_room = [&](Index bytes, Index times) {
    if (times <= available / bytes) return;
    fail(fmt::format("a {} array of the shape {} does not fit in its {} bytes; was the file cut short?", dtype(),
                     shape_text(), available));
  };
  check_room(element_bytes_, 1);
  strides_.resize(shape_.size());
  for (std::size_t i = 0; i < shape_.size(); ++i) {
    const std::size_t axis = header.fortran_order ? i : shape_.size() - 1 - i;
    strides_[axis] = size_ * element_bytes_;
    check_room(strides_[axis], shape_[axis]);
    size_ *= shape_[axis];
  }
  contiguous_ = !header.fortran_order || shape_.size() < 2;
  elements_ = file_.bytes().data() + header.bytes;
}

void NpyArray::set_type(std::string_view descr) {
  big_endian_ = descr.starts_with('>');
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  code_ = descr.empty() ? '?' : descr.front();
  if (code_ == 'O') fail("it holds pickled Python objects; pad the sequences with NaN into one array of numbers");
  const Index count = descr.empty() ? 0 : parse_number<int>(descr.substr(1)).value_or(0);
  const bool word = count == 2 || count == 4 || count == 8;
  element_bytes_ = code_ == 'U' ? 4 * count : count;
  if (code_ == 'f' && word) {
    kind_ = Kind::floating;
  } else if ((code_ == 'i' || code_ == 'u') && (word || count == 1)) {
    kind_ = Kind::integer;
  } else if (code_ == 'b' && count == 1) {
    kind_ = Kind::boolean;
  } else if ((code_ == 'U' || code_ == 'S') && count > 0) {
    kind_ = Kind::text;
  } else {
    fail("its elements are not real numbers or text; save it with astype(\"float32\")");
  }
}

std::string NpyArray::shape_text() const {
  return fmt::format("({}{})", fmt::join(shape_, ", "), shape_.size() == 1 ? "," : "");
}

std::string NpyArray::dtype() const {
  if (kind_ == Kind::text || kind_ == Kind::boolean) return kind_ == Kind::text ? "str" : "bool";
  return fmt::format("{}{}", code_ == 'f' ? "float" : code_ == 'i' ? "int" : "uint", 8 * element_bytes_);
}

NpyArray NpyArray::swap_axes(std::size_t one, std::size_t other) const {
  NpyArray view = *this;
  std::swap(view.shape_.at(one), view.shape_.at(other));
  std::swap(view.strides_[one], view.strides_[other]);
  view.contiguous_ = false;
  return view;
}

const char* NpyArray::address(Index element) const {
  require(element >= 0 && element < size_, "an element is within its array");
  if (contiguous_) return elements_ + element * element_bytes_;
  const char* at = elements_;
  for (std::size_t axis = shape_.size(); axis-- > 0; element /= shape_[axis]) {
    at += element % shape_[axis] * strides_[axis];
  }
  return at;
}

template <class Number>
void NpyArray::convert(const char* from, Index stride, std::span<Number> values) const {
  require(kind_ != Kind::text, "text is not read as numbers");
  const auto as = [&](auto stored) { convert_from<decltype(stored)>(from, stride, big_endian_, values); };
  const bool is_signed = code_ == 'i';
  switch (element_bytes_) {
    case 1: return is_signed ? as(std::int8_t{}) : as(std::uint8_t{});
    case 2: return code_ == 'f' ? as(Float16{}) : is_signed ? as(std::int16_t{}) : as(std::uint16_t{});
    case 4: return code_ == 'f' ? as(float{}) : is_signed ? as(std::int32_t{}) : as(std::uint32_t{});
    default: return code_ == 'f' ? as(double{}) : is_signed ? as(std::int64_t{}) : as(std::uint64_t{});
  }
}

void NpyArray::read(Index first, std::span<float> values) const {
  require(first >= 0 && first + std::ssize(values) <= size_, "a run of elements is within its array");
  while (!values.empty()) {
    const Index run =
        contiguous_ ? std::ssize(values) : std::min(std::ssize(values), shape_.back() - first % shape_.back());
    convert(address(first), contiguous_ ? element_bytes_ : strides_.back(), values.first(run));
    values = values.subspan(run);
    first += run;
  }
}

double NpyArray::number(Index element) const {
  double value = 0;
  convert(address(element), element_bytes_, std::span<double>(&value, 1));
  return value;
}

std::string NpyArray::text(Index element) const {
  if (kind_ == Kind::boolean) return number(element) != 0 ? "True" : "False";
  if (kind_ == Kind::floating && element_bytes_ < 8) return fmt::to_string(static_cast<float>(number(element)));
  if (kind_ != Kind::text) return fmt::to_string(number(element));
  const char* from = address(element);
  std::string text;
  for (Index at = 0; at < element_bytes_; at += code_ == 'U' ? 4 : 1) {
    const std::int32_t code =
        code_ == 'U' ? load<std::int32_t>(from + at, big_endian_) : static_cast<unsigned char>(from[at]);
    if (code == 0) break;
    constexpr std::int32_t kReplacementCharacter = 0xfffd;
    std::array<utf8proc_uint8_t, 4> bytes{};
    text.append(reinterpret_cast<const char*>(bytes.data()),
                utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : kReplacementCharacter, bytes.data()));
  }
  return text;
}

void NpyArray::fail(const std::string& problem) const {
  throw InputError(fmt::format("{}: {}", path_.string(), problem));
}

bool is_npy_file(const std::filesystem::path& path) {
  if (path.extension() == ".npy" || path.extension() == ".npz") return true;
  std::error_code unreadable;  // which the file's reader will report
  if (!std::filesystem::is_regular_file(path, unreadable)) return false;
  std::string start(kNpyMagic.size(), '\0');
  return std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)) && start == kNpyMagic;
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
