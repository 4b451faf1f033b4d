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
  // The future carries the task's result, or what it threw.
  template <class Task>
  auto submit(Task task) {
    auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(std::move(task));
    auto result = packaged->get_future();
    {
      const std::lock_guard lock(mutex_);
      tasks_.emplace_back([packaged] { (*packaged)(); });
    }
    changed_.notify_one();
    return result;
  }

 private:
  // Waits for a task. It is empty once the thread is told to stop and none is left.
  std::function<void()> next_task(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [this] { return !tasks_.empty(); })) return {};
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> tasks_;
  std::jthread thread_{[this](const std::stop_token& stop) {
    while (const std::function<void()> task = next_task(stop)) task();
  }};
};

}  // namespace lockstep
