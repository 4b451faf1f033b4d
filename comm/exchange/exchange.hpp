// An exchange is everything between "this gradient is ready" and "the weights are updated". A Transport moves bytes;
// an Exchange decides which bytes move, and when.
#pragma once

#include <functional>

#include "comm/exchange/buckets.hpp"
#include "comm/transport/transport.hpp"
#include "kernels/runtime/spans.hpp"

namespace lockstep {

// The optimizer, as an exchange sees it.
class WeightUpdater : public Immovable {
 public:
  // Queues the update of all weights from the gradient buffer.
  virtual void update(Stream& stream) = 0;
};

// In each step every rank calls sum_loss(), then submit() until all gradients are covered, then update(). All three
// only queue work. `compute` is the stream on which the model runs.
class Exchange : public Immovable {
 public:
  // Sums this rank's part of the loss over all ranks. The sum is final after update().
  virtual void sum_loss(Matrix loss, Stream& compute) = 0;
  // The work queued so far completes these gradients. Each range begins where the one before ended.
  virtual void submit(ParameterRange ready, Stream& compute) = 0;
  // Makes `compute` wait for the summed gradients, and has the weights updated.
  virtual void update(WeightUpdater& optimizer, Stream& compute) = 0;
};

// What an exchange has to work with. All of it outlives the exchange.
struct ExchangeSetup {
  Transport* transport = nullptr;  // null if there is only one rank
  Matrix gradients;                // one fp32 row
  std::vector<ParameterRange> buckets;
  DType gradient_type = DType::f32;  // in which the gradients should travel
  Device& device;
  Stream& stream;  // for work that runs beside backward
  SpanRecorder& spans;
  std::function<Matrix(DType, Index rows, Index cols)> allocate;  // device memory
};

using ExchangeFactory = std::function<std::unique_ptr<Exchange>(const ExchangeSetup&)>;

// The default: bucketed allreduce, overlapped with backward.
std::unique_ptr<Exchange> make_allreduce_exchange(const ExchangeSetup& setup);

}  // namespace lockstep
