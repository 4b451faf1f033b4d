#include "engine/faults/mistakes.hpp"
#include "kernels/delay/delay.hpp"

namespace lockstep {
namespace {

class ExchangeDecorator : public Exchange {
 public:
  explicit ExchangeDecorator(std::unique_ptr<Exchange> inner) : inner_(std::move(inner)) {}

  void sum_loss(Matrix loss, Stream& compute) override { inner_->sum_loss(loss, compute); }
  void submit(ParameterRange ready, Stream& compute) override { inner_->submit(ready, compute); }
  void update(WeightUpdater& optimizer, Stream& compute) override { inner_->update(optimizer, compute); }
  ExchangeDescription describe() const override { return inner_->describe(); }
  void connect(ShardUpdater& optimizer) override { inner_->connect(optimizer); }
  void gather_weights(Stream& compute) override { inner_->gather_weights(compute); }

 private:
  std::unique_ptr<Exchange> inner_;
};

// Holds all gradients back until the last is ready.
class WithoutOverlap final : public ExchangeDecorator {
 public:
  WithoutOverlap(std::unique_ptr<Exchange> inner, Index gradients)
      : ExchangeDecorator(std::move(inner)), end_(gradients) {}

  void submit(ParameterRange ready, Stream& compute) override {
    if (ready.end == end_) ExchangeDecorator::submit({0, end_}, compute);
  }

 private:
  Index end_;
};

// Keeps the device busy at the end of forward, so the rank comes late to every sum.
class Straggler final : public ExchangeDecorator {
 public:
  Straggler(std::unique_ptr<Exchange> inner, SpanRecorder& spans, double ms)
      : ExchangeDecorator(std::move(inner)), spans_(spans), delay_{ms} {}

  void sum_loss(Matrix loss, Stream& compute) override {
    spans_.begin(compute, Activity::forward);  // a rank without samples has not begun one
    launch(delay_, compute);
    ExchangeDecorator::sum_loss(loss, compute);
  }

 private:
  SpanRecorder& spans_;
  Delay delay_;
};

}  // namespace

void decorate_exchange(const Mistakes& mistakes, double delay_ms, StepperPlan& plan) {
  if (!mistakes.no_overlap && delay_ms == 0) return;
  ExchangeFactory& factory = plan.options.make_exchange;
  factory = [inner = factory, no_overlap = mistakes.no_overlap, delay_ms](const ExchangeSetup& setup) {
    std::unique_ptr<Exchange> exchange = inner(setup);
    if (no_overlap) exchange = std::make_unique<WithoutOverlap>(std::move(exchange), setup.gradients.cols);
    if (delay_ms > 0) exchange = std::make_unique<Straggler>(std::move(exchange), setup.spans, delay_ms);
    return exchange;
  };
}

}  // namespace lockstep
