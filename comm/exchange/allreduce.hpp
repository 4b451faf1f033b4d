#pragma once

#include "comm/exchange/exchange.hpp"

namespace lockstep {

// Sends each bucket as soon as it is whole. The other built-in exchanges keep that order, and change what is sent.
class AllreduceExchange : public Exchange {
 public:
  explicit AllreduceExchange(const ExchangeSetup& setup);

  void sum_loss(Matrix loss, Stream& compute) override;
  void submit(ParameterRange ready, Stream& compute) override;
  void update(WeightUpdater& optimizer, Stream& compute) override;
  ExchangeDescription describe() const override {
    return {.name = name_of(ExchangeKind::allreduce), .reads_gradients = sends()};
  }

 protected:
  // Queues all the work of one bucket on the exchange's stream.
  virtual void send(int bucket);
  // Whether buckets have any work to do.
  virtual bool sends() const { return setup_.transport != nullptr; }
  // Makes the exchange's stream wait for `compute`, or the other way round.
  void wait_for(Stream& compute);
  void hand_back_to(Stream& compute);
  // Ends a step's sending, and makes `compute` wait for all that was sent.
  void finish_sending(Stream& compute);
  // The bucket's part of a flat row.
  Matrix part_of(Matrix row, int bucket) const {
    return row.col_range(setup_.buckets[bucket].begin, setup_.buckets[bucket].size());
  }

  ExchangeSetup setup_;
  Matrix rounded_;  // if the gradients travel in bf16, at half the size

 private:
  std::unique_ptr<Event> computed_;
  std::unique_ptr<Event> exchanged_;
  Index ready_ = 0;
  std::size_t sent_ = 0;
};

}  // namespace lockstep
