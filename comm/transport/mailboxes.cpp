#include "comm/transport/mailboxes.hpp"

#include <atomic>
#include <cstdio>

#include "comm/world/deadline.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kCounterBytes = 128;  // each counter has a cache line of its own

class CpuCounters final : public StreamCounters {
 public:
  explicit CpuCounters(double timeout_seconds) : timeout_seconds_(timeout_seconds + kWatchdogsLeadSeconds) {}

  void set(std::uint32_t* counter, std::uint32_t value, Stream& stream) override {
    stream.call([=] { std::atomic_ref(*counter).store(value, std::memory_order_release); });
  }

  void await(std::uint32_t* counter, std::uint32_t value, Stream& stream) override {
    const auto reached = [=] {
      return static_cast<std::int32_t>(std::atomic_ref(*counter).load(std::memory_order_acquire) - value) >= 0;
    };
    stream.call([reached, timeout = timeout_seconds_] { poll_until(reached, timeout, "the other ranks' gradients"); });
  }

 private:
  double timeout_seconds_;
};

// A GPU's wait has no deadline of its own. The host's wait for the step has one, and the watchdog ends the job.
std::unique_ptr<StreamCounters> make_counters(DeviceKind device, double timeout_seconds) {
  if constexpr (kCudaBuilt) {
    if (device == DeviceKind::cuda) return make_gpu_counters();
  }
  return std::make_unique<CpuCounters>(timeout_seconds);
}

}  // namespace

Mailboxes::Mailboxes(const World& world, Device& device, MailboxLayout layout, double timeout_seconds)
    : world_(world.native(), world.watchdog()), layout_(layout), outboxes_(world.size()) {
  const DeviceKind kind = device.info().kind;
  const std::size_t outbox_bytes = layout.slots * layout.slot_bytes;
  const std::size_t counter_bytes = 2 * kCounterBytes * outboxes_.size();
  std::unique_ptr<SharedMemory>& own = outboxes_[world.rank()];
  world.agree([&] {
    counters_ = make_counters(kind, timeout_seconds);
    ready_ = device.make_event(EventUse::ordering);
    sending_ = device.make_stream(StreamRole::exchange);
    own = share_memory(layout.place, kind, outbox_bytes);
    if (world.is_root()) counter_memory_ = share_memory(SharedPlace::host, kind, counter_bytes);
  });

  const std::vector<std::string> handles = world.gather(own->handle());
  const std::string counter_handle = world.gather(world.is_root() ? counter_memory_->handle() : "").front();
  world.agree([&] {
    if (!world.is_root()) counter_memory_ = share_memory(SharedPlace::host, kind, counter_bytes, counter_handle);
    for (int rank = 0; rank < world.size(); ++rank) {
      if (rank != world.rank()) outboxes_[rank] = share_memory(layout.place, kind, outbox_bytes, handles[rank]);
    }
  });
}

// A GPU's memory must not be freed while another process has it open.
Mailboxes::~Mailboxes() {
  sending_.reset();
  for (int rank = 0; rank < world_.size(); ++rank) {
    if (rank != world_.rank()) outboxes_[rank].reset();
  }
  try {
    world_.barrier();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lockstep: closing shared memory: %s\n", error.what());
  }
}

void Mailboxes::send_after(Stream& stream) {
  stream.record(*ready_);
  sending_->wait(*ready_);
}

// A GPU may serve both streams from one hardware queue. That cannot deadlock, because every wait here is for something
// that each rank queues before its own wait.
void Mailboxes::pass(const std::function<void(std::byte*, Stream&)>& fill, const std::function<void()>& use,
                     Stream& stream) {
  const int own = world_.rank();
  const auto number = static_cast<std::uint32_t>(++piece_);
  const auto last_in_slot = static_cast<std::uint32_t>(piece_ - layout_.slots);
  for (int rank = 0; rank < world_.size(); ++rank) {
    if (rank != own && piece_ > layout_.slots) counters_->await(counter(Counter::read, rank), last_in_slot, *sending_);
  }
  fill(slot(own), *sending_);
  counters_->set(counter(Counter::posted, own), number, *sending_);

  // It waits for this rank too, since `use` may overwrite what `fill` reads.
  for (int rank = 0; rank < world_.size(); ++rank) counters_->await(counter(Counter::posted, rank), number, stream);
  use();
  counters_->set(counter(Counter::read, own), number, stream);
}

std::uint32_t* Mailboxes::counter(Counter which, int rank) const {
  const std::size_t index = 2 * static_cast<std::size_t>(rank) + static_cast<std::size_t>(which);
  return reinterpret_cast<std::uint32_t*>(counter_memory_->on_device() + index * kCounterBytes);
}

}  // namespace lockstep
