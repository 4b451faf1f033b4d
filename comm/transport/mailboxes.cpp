#include "comm/transport/mailboxes.hpp"

#include <atomic>
#include <cstdio>

#include "comm/world/deadline.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kCounterBytes = 128;  // each counter has a cache line of its own

}  // namespace

Mailboxes::Mailboxes(const World& world, Device& device, MailboxLayout layout, double timeout_seconds)
    : world_(world.native(), world.watchdog()),
      layout_(layout),
      timeout_seconds_(timeout_seconds + kWatchdogsLeadSeconds),
      outboxes_(world.size()) {
  const DeviceKind kind = device.info().kind;
  const std::size_t outbox_bytes = layout.slots * layout.slot_bytes;
  const std::size_t counter_bytes = 2 * kCounterBytes * outboxes_.size();
  std::unique_ptr<SharedMemory>& own = outboxes_[world.rank()];
  world.agree([&] {
    if constexpr (kCudaBuilt) {
      if (kind == DeviceKind::cuda) gpu_counters_ = make_gpu_counters();
    }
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
  const auto await_others = [&](Counter which, std::uint64_t piece, Stream& waiting) {
    for (int rank = 0; rank < world_.size(); ++rank) {
      if (rank != world_.rank()) await(which, rank, piece, waiting);
    }
  };
  // Each use of a counter stalls a stream for some microseconds, so slots are given back half of them at a time.
  const std::size_t half = layout_.slots / 2;
  if (piece_ % half == 0 && piece_ > half) await_others(Counter::read, piece_ - half, *sending_);
  ++piece_;
  fill(slot(world_.rank()), *sending_);
  set(Counter::posted, *sending_);

  await_others(Counter::posted, piece_, stream);
  use();
  if (piece_ % half == 0) set(Counter::read, stream);
}

void Mailboxes::set(Counter which, Stream& stream) {
  std::uint32_t* const own = counter(counter_memory_->on_device(), which, world_.rank());
  const auto value = static_cast<std::uint32_t>(piece_);
  if (gpu_counters_) return gpu_counters_->set(own, value, stream);
  stream.call([own, value] { std::atomic_ref(*own).store(value, std::memory_order_release); });
}

// A GPU's wait has no deadline of its own. The host's wait for the step has one, and the watchdog ends the job.
void Mailboxes::await(Counter which, int rank, std::uint64_t piece, Stream& stream) {
  const auto value = static_cast<std::uint32_t>(piece);
  if (gpu_counters_ && !layout_.host_waits) {
    return gpu_counters_->await(counter(counter_memory_->on_device(), which, rank), value, stream);
  }
  const auto poll = [theirs = counter(counter_memory_->data(), which, rank), value, timeout = timeout_seconds_] {
    const auto reached = [&] {
      return static_cast<std::int32_t>(std::atomic_ref(*theirs).load(std::memory_order_acquire) - value) >= 0;
    };
    poll_until(reached, timeout, "the other ranks' gradients");
  };
  layout_.host_waits ? poll() : stream.call(poll);
}

std::uint32_t* Mailboxes::counter(std::byte* memory, Counter which, int rank) {
  const std::size_t index = 2 * static_cast<std::size_t>(rank) + static_cast<std::size_t>(which);
  return reinterpret_cast<std::uint32_t*>(memory + index * kCounterBytes);
}

}  // namespace lockstep
