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

// An optimizer that has state only for this rank's shards of the weights. `squared_norm` is that of the whole gradient.
class ShardUpdater {
 public:
  virtual ~ShardUpdater() = default;
  // If it clips, or skips the steps that overflow, no shard can be updated until the norm is known. Otherwise
  // update_shard() needs no norm.
  virtual bool clips() const = 0;
  virtual void update_shard(std::size_t shard, const float* squared_norm, Stream& stream) = 0;
  // Follows the last shard of each step.
  virtual void end_update(const float* squared_norm, Stream& stream) = 0;
};

// A part of an exchange's state, in fp32. Checkpoints keep it.
struct ExchangeTensor {
  std::string name;
  Matrix values;
  bool by_rank = false;  // each rank has its own, of which only the sum matters; otherwise all ranks have the same
};

struct ExchangeDescription {
  std::string name = "custom";
  std::vector<ParameterRange> shards;  // the weights that this rank updates; empty for all of them
  // For each bucket, the size of the allreduce that would move as many bytes; empty if that is the bucket's own size.
  std::vector<double> bucket_bytes;
  std::vector<ExchangeTensor> state;
  bool reads_gradients = true;  // if not, they may keep the loss scale until the update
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

  virtual ExchangeDescription describe() const { return {}; }
  // These two concern an exchange that has shards. It gets its optimizer before the first step. Between steps, all
  // ranks together can have it fetch the fp32 weights of each other's shards, which training itself does not need.
  virtual void connect(ShardUpdater& /*optimizer*/) {}
  virtual void gather_weights(Stream& /*compute*/) {}
};

enum class ExchangeKind { allreduce, sharded, powersgd };

constexpr const char* name_of(ExchangeKind kind) {
  return kind == ExchangeKind::allreduce ? "allreduce" : kind == ExchangeKind::sharded ? "sharded" : "powersgd";
}

struct ExchangeOptions {
  ExchangeKind kind = ExchangeKind::allreduce;
  int powersgd_rank = 8;
  std::uint64_t seed = 0;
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
  int rank = 0;
  int ranks = 1;
  Matrix weights;                          // laid out like the gradients
  Matrix rounded_weights;                  // their 16-bit copy, if matrix products take that
  std::vector<NamedParameter> parameters;  // where each tensor lies in those rows
  ExchangeOptions options;
};

using ExchangeFactory = std::function<std::unique_ptr<Exchange>(const ExchangeSetup&)>;

// The default: bucketed allreduce, overlapped with backward.
std::unique_ptr<Exchange> make_allreduce_exchange(const ExchangeSetup& setup);
// Each rank updates a part of the weights. The result is that of allreduce, to rounding.
std::unique_ptr<Exchange> make_sharded_exchange(const ExchangeSetup& setup);
// Sends a low-rank approximation of each matrix's gradient. This changes the result, even on one rank.
std::unique_ptr<Exchange> make_powersgd_exchange(const ExchangeSetup& setup);

// The one of those three that the setup's options name.
inline std::unique_ptr<Exchange> make_chosen_exchange(const ExchangeSetup& setup) {
  if (setup.options.kind == ExchangeKind::powersgd) return make_powersgd_exchange(setup);
  return setup.options.kind == ExchangeKind::sharded ? make_sharded_exchange(setup) : make_allreduce_exchange(setup);
}

// The elements that PowerSGD of this rank sends for a tensor of this shape. It is all of them if it would not save
// half.
Index powersgd_elements(const std::vector<Index>& shape, int rank);

}  // namespace lockstep
