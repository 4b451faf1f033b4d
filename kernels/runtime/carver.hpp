#pragma once

#include <span>

#include "kernels/runtime/matrix.hpp"

namespace lockstep {

// Cuts one block of memory into aligned matrices. Without memory it only counts bytes, so the same code can both size a
// workspace and lay it out.
class Carver {
 public:
  Carver() = default;
  explicit Carver(std::span<std::byte> memory) : memory_(memory) {}

  Matrix matrix(DType dtype, Index rows, Index cols) {
    return {bytes(rows * cols * size_of(dtype)), dtype, rows, cols};
  }

  std::byte* bytes(std::size_t count) {
    const std::size_t offset = used_;
    used_ += round_up(count, kAlignment);
    if (memory_.empty()) return nullptr;
    require(used_ <= memory_.size(), "a workspace is as large as its kernel asked");
    return memory_.data() + offset;
  }

  std::size_t used() const { return used_; }

 private:
  static constexpr std::size_t kAlignment = 256;  // what cuBLAS and cuDNN want
  std::span<std::byte> memory_;
  std::size_t used_ = 0;
};

// A layout is a struct whose constructor takes a Carver, and then these arguments. This places one in `memory`.
template <class Layout, class... Arguments>
Layout carve(std::span<std::byte> memory, const Arguments&... arguments) {
  Carver carver(memory);
  return Layout(carver, arguments...);
}

// The bytes that a layout needs.
template <class Layout, class... Arguments>
std::size_t carved_bytes(const Arguments&... arguments) {
  Carver counter;
  [[maybe_unused]] const Layout layout(counter, arguments...);
  return counter.used();
}

}  // namespace lockstep
