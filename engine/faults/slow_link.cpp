#include "engine/faults/slow_link.hpp"

#include <memory>
#include <string>
#include <utility>

namespace lockstep {
namespace {

// The wait follows the collective, which ends on all ranks together. So a late rank does not hide it.
class SlowTransport final : public Transport {
 public:
  SlowTransport(Transport& real, const Rehearsal& modelled)
      : real_(real), wait_(make_modelled_transport(modelled, Footprint{})) {}

  const char* name() const override { return real_.name(); }
  std::string library() const override { return real_.library(); }
  void all_reduce(Matrix values, Stream& stream) override { run(&Transport::all_reduce, values, stream); }
  void reduce_scatter(Matrix values, Stream& stream) override { run(&Transport::reduce_scatter, values, stream); }
  void all_gather(Matrix values, Stream& stream) override { run(&Transport::all_gather, values, stream); }
  int multiprocessors() const override { return real_.multiprocessors(); }
  void check() override { real_.check(); }
  void end_bucket() override { real_.end_bucket(); }

 private:
  void run(void (Transport::*collective)(Matrix, Stream&), Matrix values, Stream& stream) {
    (real_.*collective)(values, stream);
    (*wait_.*collective)(values, stream);
  }

  Transport& real_;
  std::unique_ptr<Transport> wait_;
};

// It only keeps the transport alive for as long as the exchange that uses it.
class ExchangeOverSlowLink final : public Exchange {
 public:
  ExchangeOverSlowLink(const ExchangeFactory& make_exchange, ExchangeSetup setup, const Link& link)
      : transport_(*setup.transport, {setup.ranks, link}) {
    setup.transport = &transport_;
    inner_ = make_exchange(setup);
  }

  void sum_loss(Matrix loss, Stream& compute) override { inner_->sum_loss(loss, compute); }
  void submit(ParameterRange ready, Stream& compute) override { inner_->submit(ready, compute); }
  void update(WeightUpdater& optimizer, Stream& compute) override { inner_->update(optimizer, compute); }
  ExchangeDescription describe() const override { return inner_->describe(); }
  void connect(ShardUpdater& optimizer) override { inner_->connect(optimizer); }
  void gather_weights(Stream& compute) override { inner_->gather_weights(compute); }

 private:
  SlowTransport transport_;
  std::unique_ptr<Exchange> inner_;
};

}  // namespace

ExchangeFactory over_slow_link(ExchangeFactory make_exchange, Link link) {
  return [make_exchange = std::move(make_exchange),
          link = std::move(link)](const ExchangeSetup& setup) -> std::unique_ptr<Exchange> {
    if (setup.transport == nullptr) return make_exchange(setup);
    return std::make_unique<ExchangeOverSlowLink>(make_exchange, setup, link);
  };
}

}  // namespace lockstep
