// Passes pieces of data between the streams of ranks on one machine.
//
// Each rank has an outbox that the others can read, with a few slots, and two counters: how many pieces it has posted,
// and how many of the others' pieces it has read. Piece n of every rank lies in slot n modulo the number of slots.
//
//   sending stream     all have read piece n - slots?   copy into the slot   posted = n
//   caller's stream    all have posted piece n?         use their slots      read = n
//
// With a stream for each direction, one piece goes out while the one before comes in.
#pragma once

#include <vector>

#include "comm/world/world.hpp"
#include "kernels/interprocess/shared_memory.hpp"
#include "kernels/interprocess/stream_counters.hpp"

namespace lockstep {

struct MailboxLayout {
  SharedPlace place = SharedPlace::host;
  std::size_t slots = 0;  // an even number
  std::size_t slot_bytes = 0;
  // A process keeps a GPU for its whole time slice while one of its streams waits. So if ranks take turns on a GPU,
  // their hosts wait instead, and a rank that has nothing queued gives way at once.
  bool host_waits = false;
};

class Mailboxes : public Immovable {
 public:
  // Both communicate. Memory that cannot be shared is a SharedFailure.
  Mailboxes(const World& world, Device& device, MailboxLayout layout, double timeout_seconds);
  ~Mailboxes() override;

  const MailboxLayout& layout() const { return layout_; }
  // The pieces that follow are sent only when the work queued so far on `stream` is done.
  void send_after(Stream& stream);
  // Passes one piece. `fill` queues copies into this rank's slot on the stream that it is given. `use` queues on
  // `stream` what is to be done with the slots, which slot() gives it.
  void pass(const std::function<void(std::byte* slot, Stream&)>& fill, const std::function<void()>& use,
            Stream& stream);
  // Makes `stream` wait until this rank's own pieces have left, so that it may overwrite their source.
  void wait_until_sent(Stream& stream) { await(Counter::posted, world_.rank(), piece_, stream); }
  std::byte* slot(int rank) const { return outboxes_[rank]->data() + piece_ % layout_.slots * layout_.slot_bytes; }
  void check() { sending_->check(); }

 private:
  enum class Counter { posted, read };

  void set(Counter which, Stream& stream);
  void await(Counter which, int rank, std::uint64_t piece, Stream& stream);
  static std::uint32_t* counter(std::byte* memory, Counter which, int rank);

  World world_;
  MailboxLayout layout_;
  double timeout_seconds_;
  std::vector<std::unique_ptr<SharedMemory>> outboxes_;  // by rank
  std::unique_ptr<SharedMemory> counter_memory_;         // rank 0 makes it
  std::unique_ptr<StreamCounters> gpu_counters_;         // null on a CPU
  std::unique_ptr<Event> ready_;
  std::unique_ptr<Stream> sending_;
  std::uint64_t piece_ = 0;  // the counters hold its low 32 bits
};

}  // namespace lockstep
