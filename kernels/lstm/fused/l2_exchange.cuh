// Blocks exchange h through mailboxes in device memory, which stay in the L2 cache.
//
// Sending data and then a flag would cost a fence and two round trips. Here every word of data travels beside a word
// with the number of its message. A GPU writes 8 aligned bytes at once, so a reader that sees the right number has the
// data too, and the exchange is one store and one load.
//
// A message has the number of the step that sent it. Each tile has two mailboxes, for odd and for even ones. The
// message after next cannot overwrite one too early: its sender first needs the next message from every block, and a
// block sends that only after all its threads have read this one.
#pragma once

#include "kernels/lstm/fused/backward.cuh"
#include "kernels/lstm/fused/forward.cuh"
#include "kernels/lstm/fused/mbarrier.cuh"

namespace lockstep::fused {

using TaggedWord = std::uint64_t;

template <class Derived>
class Mailboxes {
 public:
  static constexpr bool kServesSpilledWeights = true;

  static std::size_t mailbox_bytes(Geometry geometry, const Wave& wave) {
    return sizeof(TaggedWord) * Derived::words(geometry.blocks()) * 2 * wave.tiles_per_group() * wave.groups *
           wave.directions;
  }

  __device__ void finish() const {}

 protected:
  __device__ explicit Mailboxes(const RecurrenceArguments& arguments)
      : first_(reinterpret_cast<TaggedWord*>(arguments.mailboxes) + Index{blockIdx.z * gridDim.y + blockIdx.y} *
                                                                        arguments.wave.tiles_per_group() * 2 *
                                                                        Derived::words(gridDim.x)) {}

  __device__ TaggedWord* mailbox(int tile, int message) const {
    return first_ + (tile * 2 + (message & 1)) * Derived::words(gridDim.x);
  }
  __device__ static unsigned tag(int message) { return message + 1; }  // mailboxes start as zeros
  __device__ static TaggedWord tagged(unsigned word, int message) { return word | TaggedWord{tag(message)} << 32; }

  // Reads `Count` words that lie `Stride` apart. Those from `available` on come back as zeros; that is at least
  // `Certain`, which saves a test for each of those.
  template <int Stride, int Certain, int Count>
  __device__ static void read(const TaggedWord* first, int available, int message, unsigned (&words)[Count]) {
    spin_until([&] {
      unsigned tags[Count];
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        words[i] = 0;
        tags[i] = tag(message);
        if (i >= Certain && i >= available) continue;
        asm volatile("{ .reg .b64 both; ld.relaxed.gpu.global.b64 both, [%2]; mov.b64 {%0, %1}, both; }"
                     : "=r"(words[i]), "=r"(tags[i])
                     : "l"(first + i * Stride)
                     : "memory");
      }
      unsigned stale = 0;
#pragma unroll
      for (int i = 0; i < Count; ++i) stale |= tags[i] ^ tag(message);
      return stale == 0;
    });
  }

 private:
  TaggedWord* first_;
};

// Forward: a mailbox is the tile's whole h. Every block reads all of it, into shared memory.
class L2Gather : public Mailboxes<L2Gather> {
  static constexpr int kHOffset = 128;  // after the barrier

 public:
  LOCKSTEP_HOST_DEVICE static int words(int blocks) { return blocks * kCellThreads; }
  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry geometry) { return kHOffset + h_bytes(geometry); }

  __device__ L2Gather(const RecurrenceArguments& arguments, std::byte* shared)
      : Mailboxes(arguments),
        copied_(reinterpret_cast<std::uint64_t*>(shared)),
        h_(reinterpret_cast<unsigned*>(shared + kHOffset)),
        h_words_(h_bytes(arguments.geometry) / 4) {
    if (threadIdx.x == 0) init_barrier(*copied_, kProductThreads);
    __syncthreads();
  }

  template <int Chunks>
  __device__ void send(int tile, int message, unsigned pair) const {
    asm volatile(
        "st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(mailbox(tile, message) + blockIdx.x * kCellThreads + cell_thread()),
        "l"(tagged(pair, message))
        : "memory");
  }

  // Returns h's address in shared memory. No warp still reads the last h, since all have synchronised after their
  // product.
  template <int Chunks>
  __device__ unsigned receive(int tile, int message) {
    // A chunk is two words a thread, and all chunks but the last are full.
    constexpr int kRound = 2 * held_chunks(Chunks);
    copy<kRound, kRound - 2>(tile, message, threadIdx.x);
#pragma unroll 1
    for (int first = threadIdx.x + kRound * kProductThreads; Chunks == kSpilling && first < h_words_;
         first += kRound * kProductThreads) {
      copy<kRound, 0>(tile, message, first);
    }
    arrive(*copied_);
    wait_for_phase(*copied_, received_++);
    return shared_address(h_);
  }

 private:
  template <int Count, int Certain>
  __device__ void copy(int tile, int message, int first) const {
    unsigned data[Count];
    const int available = (words(gridDim.x) - first + kProductThreads - 1) / kProductThreads;
    read<kProductThreads, Certain>(mailbox(tile, message) + first, available, message, data);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i < Certain + 2 || first + i * kProductThreads < h_words_) h_[first + i * kProductThreads] = data[i];
    }
  }

  std::uint64_t* copied_;
  unsigned* h_;
  int h_words_;
  int received_ = 0;
};

// Backward: a mailbox is [receiver][sender][word]. A cell thread sums its words straight from L2.
class L2Scatter : public Mailboxes<L2Scatter> {
 public:
  LOCKSTEP_HOST_DEVICE static int words(int blocks) { return blocks * blocks * kCellThreads; }
  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry /*geometry*/) { return 0; }

  __device__ L2Scatter(const RecurrenceArguments& arguments, std::byte* /*shared*/) : Mailboxes(arguments) {}

  __device__ void send(int tile, int message, int block, int word, uint2 values) const {
    TaggedWord* const to = mailbox(tile, message) + (block * gridDim.x + blockIdx.x) * kCellThreads + word;
    asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(to), "l"(tagged(values.x, message)),
                 "l"(tagged(values.y, message))
                 : "memory");
  }

  template <int Chunks>
  __device__ void add_received(int tile, int message, int /*earlier*/, float (&d_h)[2]) const {
    constexpr int kRound = held_chunks(Chunks) * kChunkUnits / kBlockUnits;
    const TaggedWord* const own =
        mailbox(tile, message) + blockIdx.x * gridDim.x * kCellThreads + word_of_cell_thread();
    unsigned data[kRound];
    read<kCellThreads, kRound - 3>(own, gridDim.x, message, data);  // the last chunk may have just one block
    add_partials(data, d_h);
#pragma unroll 1
    for (int sender = kRound; Chunks == kSpilling && sender < gridDim.x; sender += kRound) {
      read<kCellThreads, 1>(own + sender * kCellThreads, gridDim.x - sender, message, data);
      add_partials(data, d_h);
    }
  }
};

}  // namespace lockstep::fused
