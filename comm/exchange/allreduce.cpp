// Sums the gradients over all ranks while backward is still running.
//
//   compute    | backward 2 | backward 1 | backward 0 |  wait  | optimizer
//   exchange                | bucket 0 | | bucket 1 | | bucket 2 |
//
// Gradients lie in one buffer in the order backward ends them, so what is ready is always a prefix, and a bucket is a
// slice that needs no copy. The host only queues: events make the two streams wait for each other.
#include "comm/exchange/exchange.hpp"
#include "kernels/convert/convert.hpp"

namespace lockstep {
namespace {

class AllreduceExchange final : public Exchange {
 public:
  explicit AllreduceExchange(const ExchangeSetup& setup)
      : setup_(setup),
        computed_(setup.device.make_event(EventUse::ordering)),
        exchanged_(setup.device.make_event(EventUse::ordering)) {
    if (setup.transport == nullptr || setup.gradient_type == DType::f32) return;
    rounded_ = setup.allocate(setup.gradient_type, 1, setup.gradients.cols);
  }

  void sum_loss(Matrix loss, Stream& compute) override {
    if (setup_.transport == nullptr) return;
    wait_for(compute);
    setup_.spans.begin(setup_.stream, Activity::exchange, kLossExchange);
    setup_.transport->all_reduce(loss, setup_.stream);
    setup_.spans.end(setup_.stream);
  }

  // Sends each bucket that is now whole.
  void submit(ParameterRange ready, Stream& compute) override {
    require(ready.begin == ready_, "gradients come ready in the order they lie in");
    ready_ = ready.end;
    const auto next_is_whole = [&] { return sent_ < setup_.buckets.size() && setup_.buckets[sent_].end <= ready_; };
    if (setup_.transport == nullptr || !next_is_whole()) return;

    wait_for(compute);
    for (; next_is_whole(); ++sent_) {
      setup_.spans.begin(setup_.stream, Activity::exchange, static_cast<int>(sent_));
      send(setup_.buckets[sent_]);
    }
    setup_.spans.end(setup_.stream);
  }

  // This is the only point where compute waits for the link.
  void update(WeightUpdater& optimizer, Stream& compute) override {
    require(ready_ == 0 || ready_ == setup_.gradients.cols, "backward, if it runs, reports every gradient");
    ready_ = 0;
    sent_ = 0;
    if (setup_.transport != nullptr) {
      setup_.spans.begin(compute, Activity::exchange);
      setup_.stream.record(*exchanged_);
      compute.wait(*exchanged_);
      setup_.stream.check();
    }
    optimizer.update(compute);
  }

 private:
  void wait_for(Stream& compute) {
    compute.record(*computed_);
    setup_.stream.wait(*computed_);
  }

  void send(ParameterRange bucket) {
    const Matrix gradients = setup_.gradients.col_range(bucket.begin, bucket.size());
    if (!rounded_.present()) return setup_.transport->all_reduce(gradients, setup_.stream);

    const Matrix rounded = rounded_.col_range(bucket.begin, bucket.size());
    launch(Convert{.from = gradients, .to = rounded}, setup_.stream);
    setup_.transport->all_reduce(rounded, setup_.stream);
    launch(Convert{.from = rounded, .to = gradients}, setup_.stream);
  }

  ExchangeSetup setup_;
  Matrix rounded_;  // if the gradients travel in bf16, at half the size
  std::unique_ptr<Event> computed_;
  std::unique_ptr<Event> exchanged_;
  Index ready_ = 0;
  std::size_t sent_ = 0;
};

}  // namespace

std::unique_ptr<Exchange> make_allreduce_exchange(const ExchangeSetup& setup) {
  return std::make_unique<AllreduceExchange>(setup);
}

}  // namespace lockstep
