#pragma once

#include <algorithm>
#include <cstdlib>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// For data whose size is not known until all of it is read. std::vector holds two copies each time it grows; realloc
// moves a large block's pages instead, and room that is never written takes no memory.
template <class T>
class GrowingArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  GrowingArray() = default;
  GrowingArray(GrowingArray&& other) noexcept { *this = std::move(other); }
  GrowingArray& operator=(GrowingArray&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(room_, other.room_);
    return *this;
  }
  ~GrowingArray() { std::free(data_); }

  // Adds `count` undefined elements, and returns the first.
  T* grow(Index count) {
    if (size_ + count > room_) {
      const Index room = std::max(size_ + count, room_ + room_ / 4);
      void* moved = std::realloc(data_, room * sizeof(T));
      if (moved == nullptr) throw std::bad_alloc();
      data_ = static_cast<T*>(moved);
      room_ = room;
    }
    size_ += count;
    return data_ + size_ - count;
  }
  void push_back(T value) { *grow(1) = value; }
  void append(std::span<const T> values) { std::ranges::copy(values, grow(std::ssize(values))); }

  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](Index at) { return data_[at]; }
  const T& operator[](Index at) const { return data_[at]; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }

 private:
  T* data_ = nullptr;
  Index size_ = 0;
  Index room_ = 0;
};

}  // namespace lockstep
