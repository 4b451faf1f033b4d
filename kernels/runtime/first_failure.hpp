#pragma once

#include <exception>
#include <functional>
#include <mutex>

namespace lockstep {

// Carries an exception from queued work back to the thread that queued it. Work after a failure is skipped, as its
// inputs cannot be trusted.
class FirstFailure {
 public:
  void run(const std::function<void()>& work) {
    if (current()) return;
    try {
      work();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (const std::exception_ptr failure = current()) std::rethrow_exception(failure);
  }

 private:
  std::exception_ptr current() const {
    const std::lock_guard lock(mutex_);
    return failure_;
  }

  mutable std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace lockstep
