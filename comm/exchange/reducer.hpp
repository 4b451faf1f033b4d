// Sums the gradients over all ranks while backward is still running.
//
//   compute    | backward 2 | backward 1 | backward 0 |  wait  | optimizer
//   exchange                | bucket 0 | | bucket 1 | | bucket 2 |
//
// Gradients lie in one buffer in the order backward ends them, so what is ready is always a prefix, and a bucket is a
// slice that needs no copy. The host only queues: events make the two streams wait for each other.
#pragma once

#include "comm/exchange/buckets.hpp"
#include "comm/transport/transport.hpp"
#include "kernels/runtime/spans.hpp"

namespace lockstep {

struct ReducerSetup {
  Transport* transport = nullptr;  // null on one rank, where every call does nothing
  Matrix gradients;                // one fp32 row
  Matrix wire;                     // optional: a bf16 row as long, in which the gradients travel at half the size
  std::vector<ParameterRange> buckets;
  bool overlap = true;  // if not, nothing leaves until backward has ended
};

class Reducer {
 public:
  Reducer(ReducerSetup setup, Device& device, Stream& exchange, SpanRecorder& spans);

  // Sums a few values beside the gradients, such as the loss. They are final after join().
  void sum_early(Matrix values, Stream& compute);
  // Work queued on `compute` so far completes this range. Sends each bucket that is now whole.
  void mark_ready(ParameterRange range, Stream& compute);
  // Makes `compute` wait for every bucket: the only point where it waits for the link.
  void join(Stream& compute);

  const std::vector<ParameterRange>& buckets() const { return setup_.buckets; }

 private:
  void follow(Stream& compute);
  void send(ParameterRange bucket);

  ReducerSetup setup_;
  Stream& exchange_;
  SpanRecorder& spans_;
  std::unique_ptr<Event> computed_;
  std::unique_ptr<Event> exchanged_;
  Index ready_ = 0;
  std::size_t sent_ = 0;
};

}  // namespace lockstep
