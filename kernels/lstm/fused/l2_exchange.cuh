// Blocks trade through mailboxes in device memory, which stay in the L2 cache.
//
// Data and then a flag would cost a fence and two round trips. Here every 8 bytes carry 4 of data and 4 with the number
// of their message. A GPU writes 8 aligned bytes at once, so a reader that sees the right number has the data too, and
// the exchange is one store and one load.
//
// Each tile has two mailboxes, used in turn. Message n + 2 cannot overwrite n too early: its sender first needs
// message n + 1 from every block, and a block sends that only after all its threads have read n.
#pragma once

#include "kernels/lstm/fused/backward.cuh"
#include "kernels/lstm/fused/forward.cuh"

namespace lockstep::fused {

// Two words of data, each beside its tag.
using Packet = uint4;

template <class Derived>
class Mailboxes {
 public:
  static std::size_t mailbox_bytes(Geometry geometry, const Wave& wave) {
    return sizeof(Packet) * Derived::packets(geometry) * 2 * wave.tiles_per_group() * wave.groups * wave.directions;
  }

  __device__ void finish() const {}

 protected:
  static constexpr int kLoadsInFlight = 4;

  __device__ explicit Mailboxes(const RecurrenceArguments& arguments)
      : packets_(Derived::packets(arguments.geometry)),
        first_(reinterpret_cast<Packet*>(arguments.mailboxes) +
               Index{blockIdx.z * gridDim.y + blockIdx.y} * arguments.wave.tiles_per_group() * 2 * packets_) {}

  __device__ Packet* mailbox(int tile, int message) const { return first_ + (tile * 2 + message % 2) * packets_; }
  __device__ static unsigned tag(int message) { return message + 1; }  // mailboxes start as zeros

  // Reads the packets first, first + stride, ... that lie before `end`. The others come back as zeros.
  __device__ static void read(const Packet* packets, int first, int stride, int end, int message,
                              uint2 (&data)[kLoadsInFlight]) {
    spin_until([&] {
      Packet loaded[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        loaded[i] = {0, tag(message), 0, tag(message)};
        if (first + i * stride >= end) continue;
        asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(loaded[i].x), "=r"(loaded[i].y), "=r"(loaded[i].z), "=r"(loaded[i].w)
                     : "l"(packets + first + i * stride)
                     : "memory");
      }
      bool complete = true;
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        complete = complete && loaded[i].y == tag(message) && loaded[i].w == tag(message);
        data[i] = {loaded[i].x, loaded[i].z};
      }
      return complete;
    });
  }

  int packets_;
  Packet* first_;
};

// Forward: a mailbox is the tile's whole h. Every block reads all of it, into shared memory.
class L2Gather : public Mailboxes<L2Gather> {
 public:
  LOCKSTEP_HOST_DEVICE static int packets(Geometry geometry) { return geometry.padded() * kUnitBytes / 8; }
  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry geometry, int /*tiles*/) { return 2 * h_bytes(geometry); }

  __device__ L2Gather(const RecurrenceArguments& arguments, std::byte* shared)
      : Mailboxes(arguments),
        h_(reinterpret_cast<uint2*>(shared)),
        other_h_(reinterpret_cast<uint2*>(shared + h_bytes(arguments.geometry))),
        h_words_(h_bytes(arguments.geometry) / 8) {
    __syncthreads();
  }

  __device__ void send(int tile, int message, float h) const {
    const unsigned pair = pair_up(h);
    if ((lane_id() & kPartnerLane) != 0) return;
    uint2* const half_packet = reinterpret_cast<uint2*>(mailbox(tile, message)) +
                               (blockIdx.x * kBlockUnits + forward_unit()) * 4 + lane_id() % 4;
    asm volatile("st.relaxed.gpu.global.v2.u32 [%0], {%1, %2};" ::"l"(half_packet), "r"(pair), "r"(tag(message))
                 : "memory");
  }

  // Returns h's address in shared memory. Two buffers alternate, as a slow warp may still be multiplying the last.
  __device__ unsigned receive(int tile, int message) {
    uint2* const h = other_h_;
    other_h_ = h_;
    h_ = h;
    for (int first = threadIdx.x; first < h_words_; first += kLoadsInFlight * kThreads) {
      uint2 data[kLoadsInFlight];
      read(mailbox(tile, message), first, kThreads, packets_, message, data);
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (first + i * kThreads < h_words_) h[first + i * kThreads] = data[i];
      }
    }
    __syncthreads();
    return shared_address(h);
  }

 private:
  uint2* h_;
  uint2* other_h_;
  int h_words_;
};

// Backward: a mailbox is [receiver][sender][piece]. A thread sums its pieces straight from L2.
class L2Scatter : public Mailboxes<L2Scatter> {
 public:
  LOCKSTEP_HOST_DEVICE static int packets(Geometry geometry) { return geometry.blocks() * geometry.blocks() * kPieces; }
  LOCKSTEP_HOST_DEVICE static int shared_bytes(Geometry /*geometry*/, int /*tiles*/) { return 0; }

  __device__ L2Scatter(const RecurrenceArguments& arguments, std::byte* /*shared*/) : Mailboxes(arguments) {
    __syncthreads();
  }

  __device__ void send(int tile, int message, int block, int piece, uint2 values) const {
    Packet* const packet = mailbox(tile, message) + (block * gridDim.x + blockIdx.x) * kPieces + piece;
    asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %3, %2, %3};" ::"l"(packet), "r"(values.x), "r"(values.y),
                 "r"(tag(message))
                 : "memory");
  }

  __device__ Quad receive(int tile, int message) const {
    const int end = gridDim.x * kPieces;
    const Packet* const inbox = mailbox(tile, message) + blockIdx.x * end;
    constexpr int kStride = kSourceLanes * kPieces;
    Quad sums{};
    for (int first = first_source() * kPieces + piece_to_sum(); first < end; first += kLoadsInFlight * kStride) {
      uint2 data[kLoadsInFlight];
      read(inbox, first, kStride, end, message, data);
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) sums = sums + Quad::unpack(data[i]);
    }
    return sums;
  }
};

}  // namespace lockstep::fused
