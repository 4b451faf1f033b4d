#pragma once

#include <cstdio>
#include <exception>
#include <memory>
#include <type_traits>

namespace lockstep {

template <auto Destroy>
struct HandleDeleter {
  // A destructor cannot throw, so a failure is reported here. In every library used, 0 is success. After a device has
  // failed every release does, which would bury the error that is on its way.
  template <class Object>
  void operator()(Object* handle) const noexcept {
    if (const int status = static_cast<int>(Destroy(handle)); status != 0 && std::uncaught_exceptions() == 0) {
      std::fprintf(stderr, "lockstep: releasing a library handle failed with status %d\n", status);
    }
  }
};

// Owns a C library's handle: Handle<cudaEvent_t, cudaEventDestroy>.
template <class Pointer, auto Destroy>
using Handle = std::unique_ptr<std::remove_pointer_t<Pointer>, HandleDeleter<Destroy>>;

// Lets a function that returns its handle through a pointer fill a Handle, like C++23's std::out_ptr.
template <class Owner>
class OutHandle {
 public:
  explicit OutHandle(Owner& owner) : owner_(owner) {}
  OutHandle(const OutHandle&) = delete;
  OutHandle& operator=(const OutHandle&) = delete;
  ~OutHandle() { owner_.reset(raw_); }

  operator typename Owner::pointer *() { return &raw_; }

 private:
  Owner& owner_;
  typename Owner::pointer raw_ = nullptr;
};

}  // namespace lockstep
