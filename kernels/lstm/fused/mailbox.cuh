// Messages between blocks through device memory, where they stay in the L2 cache.
//
// Sending data and then a flag would cost a fence and two round trips. But a GPU writes 8 aligned bytes at once, so one
// bit in each 8 can tell a reader that they are new, and the exchange is one store and one load. That bit is the lowest
// of one value, which is rounded to do without it.
//
// Messages are numbered, and go to two mailboxes in turn, which start as zeros. The message after next cannot overwrite
// one too early: its sender first needs the reader's next message, which is sent only after this one has been read.
#pragma once

#include "kernels/lstm/fused/waiting.cuh"

namespace lockstep::fused {

__device__ inline unsigned tag_of(int message) { return ~message >> 1 & 1; }

__device__ inline std::uint64_t tagged(unsigned low, unsigned high, int message) {
  const unsigned to_even = high & high >> 1 & 1;
  return low | std::uint64_t{((high + to_even) & ~1U) | tag_of(message)} << 32;
}

__device__ inline void post(uint2* to, uint2 words, int message) {
  asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(to), "l"(tagged(words.x, words.y, message)) : "memory");
}
__device__ inline void post(uint4* to, uint4 words, int message) {
  asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(to), "l"(tagged(words.x, words.y, message)),
               "l"(tagged(words.z, words.w, message))
               : "memory");
}

__device__ inline void peek(const uint2* from, uint2& words) {
  asm volatile("{ .reg .b64 a; ld.relaxed.gpu.global.b64 a, [%2]; mov.b64 {%0, %1}, a; }"
               : "=r"(words.x), "=r"(words.y)
               : "l"(from)
               : "memory");
}
__device__ inline void peek(const uint4* from, uint4& words) {
  asm volatile(
      "{ .reg .b64 a, b; ld.relaxed.gpu.global.v2.b64 {a, b}, [%4]; mov.b64 {%0, %1}, a; mov.b64 {%2, %3}, b; }"
      : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
      : "l"(from)
      : "memory");
}

// These clear the expected tag, and return a word whose lowest bit says whether another was there.
__device__ inline unsigned remove_tag(uint2& words, unsigned tag) { return words.y ^= tag; }
__device__ inline unsigned remove_tag(uint4& words, unsigned tag) { return (words.y ^= tag) | (words.w ^= tag); }

// Waits for `Count` pieces that lie `Stride` apart. Those from `available` on come back as zeros; that is at least
// `Certain`, which saves a test for each of those.
template <int Stride, int Certain, class Piece, int Count>
__device__ __forceinline__ void collect(const Piece* first, int available, int message, Piece (&pieces)[Count]) {
  asm volatile("" : "+l"(first));  // or else the compiler keeps an address for each piece
  spin_until([&] {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      pieces[i] = {};
      if (i < Certain || i < available) peek(first + i * Stride, pieces[i]);
    }
    unsigned stale = 0;
#pragma unroll
    for (int i = 0; i < Count; ++i) stale |= remove_tag(pieces[i], i < Certain || i < available ? tag_of(message) : 0);
    return (stale & 1) == 0;
  });
}

}  // namespace lockstep::fused
