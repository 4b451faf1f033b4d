// A recurrence is bound by latency, and leaves part of the GPU idle. Work that nothing is waiting for is held back, and
// then runs there on a stream of its own:
//
//   compute      | recurrence 2 | dx 2 | recurrence 1 | dx 1 | update 0 | W x 0 | recurrence 0 | W x 1 |
//   background                         |   dW_hh 2    |                         |   update 1   |
//
// Where the work runs changes no update. Memory is freed in the order of the compute stream, so what the work uses is
// kept here until that stream has waited for it.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/runtime/device.hpp"

namespace lockstep {

class BackgroundWork : public Immovable {
 public:
  using Job = std::function<void(Stream&)>;

  BackgroundWork(Device& device, Stream& compute);

  // Whether layers may hold back gradients. An exchange wants each as early as it can have it.
  bool takes_gradients = false;

  // In forward, the job must end before the layer with this number begins.
  void hold(Job job, int layer = 0);
  // Keeps this until all present jobs have ended.
  void keep(std::shared_ptr<void> memory);

  // A recurrence is queued between these two. The oldest job then runs beside it.
  void before_recurrence();
  void after_recurrence();

  // Later work on the compute stream waits for the jobs of the layers up to this number, and does those not begun.
  void finish_up_to(int layer);
  void finish();

  std::size_t workspace_bytes() const { return stream_ ? stream_->workspace_bytes() : 0; }

 private:
  struct Held {
    Job job;
    int layer = 0;
    std::vector<std::shared_ptr<void>> kept;
  };

  void join();

  Device& device_;
  Stream& compute_;
  std::deque<Held> held_;
  std::optional<Held> running_;
  std::unique_ptr<Event> forked_;
  std::unique_ptr<Event> joined_;
  std::unique_ptr<Stream> stream_;  // made at its first use; it finishes its work before the memory above goes
  bool marked_ = false;
};

}  // namespace lockstep
