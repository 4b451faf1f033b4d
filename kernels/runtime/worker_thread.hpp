#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// Runs tasks in order on a thread of its own. The destructor lets those already queued finish.
class WorkerThread : public Immovable {
 public:
  WorkerThread() : thread_([this] { serve(); }) {}
  ~WorkerThread() override;

  // The future carries the task's result, or what it threw.
  template <class Task>
  auto submit(Task task) {
    auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(std::move(task));
    auto result = packaged->get_future();
    push([packaged] { (*packaged)(); });
    return result;
  }

 private:
  void push(std::function<void()> task);
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace lockstep
