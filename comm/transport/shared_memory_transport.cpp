// Collectives for ranks on one machine, in which each rank reads what it needs straight from the others' outboxes.
//
//   ipc    The outboxes are in GPU memory, and the kernel that adds reads them where they lie.
//   host   The outboxes are in pinned host memory. The copy engines move the pieces out and in, and one short kernel
//   adds
//          them when they have all arrived.
//
// Neither keeps a multiprocessor while it waits. Sums are in the order of the ranks, so every run gives the same bits.
#include <fmt/format.h>

#include "comm/transport/mailboxes.hpp"
#include "comm/transport/transport.hpp"
#include "kernels/rows/rows.hpp"

namespace lockstep {
namespace {

// The columns of `row` from `first` on, but at most `count`.
Matrix piece_of(Matrix row, Index first, Index count) {
  first = std::min(first, row.cols);
  return row.col_range(first, std::min(count, row.cols - first));
}

// Each piece stalls the streams for some tens of microseconds, and costs ranks that take turns two turns. So pieces are
// large. Through the host there are enough slots for one to leave while another arrives.
MailboxLayout layout_for(CommKind kind, bool take_turns) {
  const SharedPlace place = kind == CommKind::ipc ? SharedPlace::device : SharedPlace::host;
  if (take_turns) return {place, 2, 96 * kMebibyte, /*host_waits=*/true};
  return kind == CommKind::ipc ? MailboxLayout{place, 2, 32 * kMebibyte} : MailboxLayout{place, 4, 8 * kMebibyte};
}

class SharedMemoryTransport final : public Transport {
 public:
  SharedMemoryTransport(CommKind kind, const World& world, Device& device, bool take_turns, double timeout_seconds)
      : kind_(kind),
        rank_(world.rank()),
        ranks_(world.size()),
        inbox_(nullptr, {&device.memory()}),
        mailboxes_(world, device, layout_for(kind, take_turns), timeout_seconds) {
    if (kind == CommKind::ipc) return;
    world.agree([&] {
      inbox_.reset(device.memory().allocate(inbox_bytes()));
      if (!inbox_) throw std::runtime_error("no device memory is left for incoming gradients");
    });
  }

  const char* name() const override { return name_of(kind_); }

  // If every rank adds all the values itself, they wait for each other once and not twice. With two ranks that moves
  // no more bytes, and with few bytes it does not matter.
  void all_reduce(Matrix values, Stream& stream) override {
    constexpr std::size_t kFewBytes = kMebibyte / 16;
    if (ranks_ == 2 || values.bytes() <= kFewBytes) return reduce(values, /*scatter=*/false, stream);
    reduce_scatter(values, stream);
    all_gather(values, stream);
  }

  void reduce_scatter(Matrix values, Stream& stream) override { reduce(values, /*scatter=*/true, stream); }

  void all_gather(Matrix values, Stream& stream) override {
    const Index longest = shard_of(values, 0, ranks_).cols;
    const Index piece = piece_size(longest, 1, values.dtype);
    mailboxes_.send_after(stream);
    for (Index first = 0; first < longest; first += piece) {
      const auto part = [&](int rank) { return piece_of(shard_of(values, rank, ranks_), first, piece); };
      const auto fill = [&](std::byte* slot, Stream& sending) {
        sending.copy(slot, part(rank_).data, part(rank_).bytes());
      };
      const auto use = [&] {
        for (int rank = 0; rank < ranks_; ++rank) {
          if (rank != rank_) stream.copy(part(rank).data, mailboxes_.slot(rank), part(rank).bytes());
        }
      };
      mailboxes_.pass(fill, use, stream);
    }
    mailboxes_.wait_until_sent(stream);
  }

  void check() override { mailboxes_.check(); }

 private:
  static constexpr Index kAlignment = 64;

  // It holds a whole slot from every other rank.
  std::size_t inbox_bytes() const { return std::max(32 * kMebibyte, (ranks_ - 1) * mailboxes_.layout().slot_bytes); }

  // The place of `rank` among the ranks other than `left_out`.
  static Index place_among_others(int rank, int left_out) { return rank < left_out ? rank : rank - 1; }

  // The elements of a piece, if a slot holds `parts` of them. The pieces of a collective are about equal.
  Index piece_size(Index total, int parts, DType dtype) const {
    const Index slot = static_cast<Index>(mailboxes_.layout().slot_bytes) / size_of(dtype);
    const Index most = slot / parts / kAlignment * kAlignment;
    return total <= most ? most : round_up(ceil_div(total, ceil_div(total, most)), kAlignment);
  }

  // Sums this rank's shard, or without `scatter` the whole row.
  void reduce(Matrix values, bool scatter, Stream& stream) {
    const auto summed_by = [&](int rank) { return scatter ? shard_of(values, rank, ranks_) : values; };
    const Index longest = summed_by(0).cols;
    const Index element = size_of(values.dtype);
    const Index piece = piece_size(longest, scatter ? ranks_ - 1 : 1, values.dtype);
    const auto offset_in_slot = [&](int from, int to) {
      return scatter ? place_among_others(to, from) * piece * element : 0;
    };
    // The inbox has a row for each other rank, and is added up when it is full.
    const Index inbox_cols = static_cast<Index>(inbox_bytes()) / element / (ranks_ - 1) / piece * piece;
    const auto inbox_row = [&](int rank) {
      return inbox_.get() + place_among_others(rank, rank_) * inbox_cols * element;
    };

    mailboxes_.send_after(stream);
    for (Index first = 0; first < longest; first += piece) {
      const Matrix own = piece_of(summed_by(rank_), first, piece);
      const auto incoming = [&](int rank) { return mailboxes_.slot(rank) + offset_in_slot(rank, rank_); };
      const auto fill = [&](std::byte* slot, Stream& sending) {
        if (!scatter) return sending.copy(slot, own.data, own.bytes());
        for (int rank = 0; rank < ranks_; ++rank) {
          const Matrix part = piece_of(summed_by(rank), first, piece);
          if (rank != rank_) sending.copy(slot + offset_in_slot(rank_, rank), part.data, part.bytes());
        }
      };
      const auto use = [&] {
        if (!inbox_) return add(own, incoming, stream);
        for (int rank = 0; rank < ranks_; ++rank) {
          if (rank != rank_) stream.copy(inbox_row(rank) + first % inbox_cols * element, incoming(rank), own.bytes());
        }
      };
      mailboxes_.pass(fill, use, stream);
      if (inbox_ && ((first + piece) % inbox_cols == 0 || first + piece >= longest)) {
        add(piece_of(summed_by(rank_), first - first % inbox_cols, inbox_cols), inbox_row, stream);
      }
    }
  }

  template <class RowOf>
  void add(Matrix own, const RowOf& row_of_other, Stream& stream) {
    mailboxes_.wait_until_sent(stream);
    AddRows op{.count = ranks_, .sum = own};
    for (int rank = 0; rank < ranks_; ++rank) op.rows[rank] = rank == rank_ ? own.data : row_of_other(rank);
    launch(op, stream);
  }

  CommKind kind_;
  int rank_;
  int ranks_;
  OwnedMemory inbox_;  // only for `host`
  Mailboxes mailboxes_;
};

}  // namespace

std::unique_ptr<Transport> make_shared_memory_transport(CommKind kind, const World& world, Device& device,
                                                        bool take_turns, double timeout_seconds) {
  if (!world.on_one_machine()) {
    throw SharedFailure("it joins ranks on one machine, and these are on several", kExitBadInput);
  }
  if (world.size() > AddRows::kMostRows) {
    throw SharedFailure(fmt::format("it joins at most {} ranks", AddRows::kMostRows), kExitBadInput);
  }
  return std::make_unique<SharedMemoryTransport>(kind, world, device, take_turns, timeout_seconds);
}

}  // namespace lockstep
