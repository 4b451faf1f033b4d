#include "comm/exchange/reducer.hpp"

#include "kernels/convert/convert.hpp"

namespace lockstep {

Reducer::Reducer(ReducerSetup setup, Device& device, Stream& exchange, SpanRecorder& spans)
    : setup_(std::move(setup)),
      exchange_(exchange),
      spans_(spans),
      computed_(device.make_event(EventUse::ordering)),
      exchanged_(device.make_event(EventUse::ordering)) {}

void Reducer::sum_early(Matrix values, Stream& compute) {
  if (setup_.transport == nullptr) return;
  follow(compute);
  spans_.begin(exchange_, Activity::exchange, kLossExchange);
  setup_.transport->all_reduce(values, exchange_);
  spans_.end(exchange_);
}

void Reducer::mark_ready(ParameterRange range, Stream& compute) {
  require(range.begin == ready_, "gradients come ready in the order they lie in");
  ready_ = range.end;
  const auto next_is_whole = [&] { return sent_ < buckets().size() && buckets()[sent_].end <= ready_; };
  if (setup_.transport == nullptr || !next_is_whole()) return;
  if (!setup_.overlap && ready_ < setup_.gradients.cols) return;

  follow(compute);
  for (; next_is_whole(); ++sent_) {
    spans_.begin(exchange_, Activity::exchange, static_cast<int>(sent_));
    send(buckets()[sent_]);
  }
  spans_.end(exchange_);
}

void Reducer::join(Stream& compute) {
  require(ready_ == 0 || ready_ == setup_.gradients.cols, "backward, if it runs, reports every gradient");
  ready_ = 0;
  sent_ = 0;
  if (setup_.transport == nullptr) return;

  spans_.begin(compute, Activity::exchange);
  exchange_.record(*exchanged_);
  compute.wait(*exchanged_);
  exchange_.check();
}

void Reducer::follow(Stream& compute) {
  compute.record(*computed_);
  exchange_.wait(*computed_);
}

void Reducer::send(ParameterRange bucket) {
  const Matrix gradients = setup_.gradients.col_range(bucket.begin, bucket.size());
  if (!setup_.wire.present()) return setup_.transport->all_reduce(gradients, exchange_);

  const Matrix wire = setup_.wire.col_range(bucket.begin, bucket.size());
  launch(Convert{.from = gradients, .to = wire}, exchange_);
  setup_.transport->all_reduce(wire, exchange_);
  launch(Convert{.from = wire, .to = gradients}, exchange_);
}

}  // namespace lockstep
