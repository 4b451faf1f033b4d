#include "engine/layers/background.hpp"

#include <limits>
#include <utility>

#include "kernels/delay/delay.hpp"

namespace lockstep {

BackgroundWork::BackgroundWork(Device& device, Stream& compute)
    : device_(device),
      compute_(compute),
      forked_(device.make_event(EventUse::ordering)),
      joined_(device.make_event(EventUse::ordering)) {}

void BackgroundWork::hold(Job job, int layer) { held_.push_back({std::move(job), layer}); }

void BackgroundWork::keep(std::shared_ptr<void> memory) {
  if (!held_.empty()) return held_.back().kept.push_back(std::move(memory));
  if (running_) running_->kept.push_back(std::move(memory));
}

void BackgroundWork::before_recurrence() {
  join();
  marked_ = !held_.empty();
  if (marked_) compute_.record(*forked_);
}

void BackgroundWork::after_recurrence() {
  if (!std::exchange(marked_, false)) return;
  if (!stream_) stream_ = device_.make_stream(StreamRole::background);
  stream_->wait(*forked_);
  // The recurrence needs whole groups of free multiprocessors, so it has to be placed first.
  constexpr double kHeadStartMs = 0.003;
  launch(Delay{kHeadStartMs}, *stream_);
  running_ = std::move(held_.front());
  held_.pop_front();
  running_->job(*stream_);
  stream_->record(*joined_);
}

void BackgroundWork::finish_up_to(int layer) {
  join();
  for (; !held_.empty() && held_.front().layer <= layer; held_.pop_front()) held_.front().job(compute_);
}

void BackgroundWork::finish() { finish_up_to(std::numeric_limits<int>::max()); }

void BackgroundWork::join() {
  if (!running_) return;
  compute_.wait(*joined_);
  stream_->check();
  running_.reset();
}

}  // namespace lockstep
