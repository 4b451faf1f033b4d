// Sums the gradients over all ranks while backward is still running.
//
//   compute    | backward 2 | backward 1 | backward 0 |  wait  | optimizer
//   exchange                | bucket 0 | | bucket 1 | | bucket 2 |
//
// Gradients lie in one buffer in the order backward ends them, so what is ready is always a prefix, and a bucket is a
// slice that needs no copy. The host only queues: events make the two streams wait for each other.
#include "comm/exchange/allreduce.hpp"

#include "kernels/convert/convert.hpp"

namespace lockstep {

AllreduceExchange::AllreduceExchange(const ExchangeSetup& setup)
    : setup_(setup),
      computed_(setup.device.make_event(EventUse::ordering)),
      exchanged_(setup.device.make_event(EventUse::ordering)) {
  if (setup.transport == nullptr || setup.gradient_type == DType::f32) return;
  rounded_ = setup.allocate(setup.gradient_type, 1, setup.gradients.cols);
}

void AllreduceExchange::sum_loss(Matrix loss, Stream& compute) {
  if (setup_.transport == nullptr) return;
  wait_for(compute);
  setup_.spans.begin(setup_.stream, Activity::exchange, kLossExchange);
  setup_.transport->all_reduce(loss, setup_.stream);
  setup_.spans.end(setup_.stream);
}

// Sends each bucket that is now whole.
void AllreduceExchange::submit(ParameterRange ready, Stream& compute) {
  require(ready.begin == ready_, "gradients come ready in the order they lie in");
  ready_ = ready.end;
  const auto next_is_whole = [&] { return sent_ < setup_.buckets.size() && setup_.buckets[sent_].end <= ready_; };
  if (!sends() || !next_is_whole()) return;

  wait_for(compute);
  for (; next_is_whole(); ++sent_) {
    send(static_cast<int>(sent_));
    if (setup_.transport != nullptr) setup_.transport->end_bucket();
  }
  setup_.spans.end(setup_.stream);
}

void AllreduceExchange::send(int bucket) {
  setup_.spans.begin(setup_.stream, Activity::exchange, bucket);
  const Matrix gradients = part_of(setup_.gradients, bucket);
  if (!rounded_.present()) return setup_.transport->all_reduce(gradients, setup_.stream);

  const Matrix rounded = part_of(rounded_, bucket);
  launch(Convert{.from = gradients, .to = rounded}, setup_.stream);
  setup_.transport->all_reduce(rounded, setup_.stream);
  launch(Convert{.from = rounded, .to = gradients}, setup_.stream);
}

void AllreduceExchange::update(WeightUpdater& optimizer, Stream& compute) {
  finish_sending(compute);
  optimizer.update(compute);
}

// This is the only point where compute waits for the link.
void AllreduceExchange::finish_sending(Stream& compute) {
  require(ready_ == 0 || ready_ == setup_.gradients.cols, "backward, if it runs, reports every gradient");
  ready_ = 0;
  sent_ = 0;
  if (!sends()) return;
  setup_.spans.begin(compute, Activity::exchange);
  hand_back_to(compute);
}

void AllreduceExchange::wait_for(Stream& compute) {
  compute.record(*computed_);
  setup_.stream.wait(*computed_);
}

void AllreduceExchange::hand_back_to(Stream& compute) {
  setup_.stream.record(*exchanged_);
  compute.wait(*exchanged_);
  setup_.stream.check();
}

std::unique_ptr<Exchange> make_allreduce_exchange(const ExchangeSetup& setup) {
  return std::make_unique<AllreduceExchange>(setup);
}

}  // namespace lockstep
