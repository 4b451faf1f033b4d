#pragma once

#include <ucontext.h>

#include <exception>
#include <functional>

#include "kernels/runtime/device.hpp"

namespace lockstep::lab {

// A function with a stack of its own, which can stop in the middle and go on later. Simulated ranks and GPU threads are
// these and not threads, so that they take turns in the same order in every run.
class Fiber : public Immovable {
 public:
  explicit Fiber(std::size_t stack_bytes);
  ~Fiber() override;

  // The work begins at the next resume().
  void assign(std::function<void()> work);
  // Runs the work until it pauses or ends. It throws what the work threw.
  void resume();
  // Only the work calls this.
  void pause();
  bool ended() const { return !work_; }

 private:
  static void enter(unsigned high, unsigned low);

  std::size_t stack_bytes_;
  void* stack_;
  ucontext_t own_{};
  ucontext_t caller_{};
  std::function<void()> work_;
  std::exception_ptr thrown_;
};

}  // namespace lockstep::lab
