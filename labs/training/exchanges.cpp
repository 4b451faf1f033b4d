#include <algorithm>

#include "api/lockstep_labs.hpp"
#include "comm/exchange/allreduce.hpp"
#include "comm/world/deadline.hpp"
#include "labs/harness/rows.hpp"
#include "labs/training/parts.hpp"

namespace lockstep::lab {
namespace {

class MpiPeers final : public Peers {
 public:
  int rank() const override { return world_.rank(); }
  int size() const override { return world_.size(); }

  void send(int to, std::span<const float> values, int /*line*/) override {
    check_mpi(MPI_Isend(values.data(), static_cast<int>(values.size()), MPI_FLOAT, to, 0, world_.native(), &request_),
              "sending");
    finish();
  }

  void receive(int from, std::span<float> values, int /*line*/) override {
    check_mpi(MPI_Irecv(values.data(), static_cast<int>(values.size()), MPI_FLOAT, from, 0, world_.native(), &request_),
              "receiving");
    finish();
  }

 private:
  // MPI's own wait would spin, on a core that backward needs.
  void finish() {
    const auto finished = [&] {
      int done = 0;
      check_mpi(MPI_Test(&request_, &done, MPI_STATUS_IGNORE), "waiting for a message");
      return done != 0;
    };
    poll_until(finished, kDefaultTimeoutSeconds, "another rank");
  }

  World world_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

class ExchangeOverOwnRing final : public AllreduceExchange {
 public:
  ExchangeOverOwnRing(const ExchangeSetup& setup, entry::Allreduce own) : AllreduceExchange(setup), own_(own) {}

 private:
  void send(int bucket) override {
    setup_.spans.begin(setup_.stream, Activity::exchange, bucket);
    setup_.stream.call([this, values = as_span(part_of(setup_.gradients, bucket))] { own_(values, peers_); });
  }

  entry::Allreduce own_;
  MpiPeers peers_;
};

// The run's own buckets must be its layers. The student's then are too, so the account can name them.
class ExchangeWithOwnBuckets final : public AllreduceExchange {
 public:
  ExchangeWithOwnBuckets(const ExchangeSetup& setup, entry::Buckets make) : AllreduceExchange(setup), make_(make) {}

  void submit(ParameterRange ready, Stream& compute) override {
    if (!own_) {
      own_setup_.emplace(BucketSetup{as_span(setup_.gradients), setup_.buckets.front().size(), compute, setup_.stream,
                                     [this] { return setup_.device.make_event(EventUse::ordering); },
                                     std::bind_front(&ExchangeWithOwnBuckets::all_reduce, this)});
      own_ = make_(*own_setup_);
    }
    own_->submit(ready);
  }

  void update(WeightUpdater& optimizer, Stream& compute) override {
    setup_.spans.begin(compute, Activity::exchange);
    own_->finish();
    setup_.stream.check();
    optimizer.update(compute);
  }

 private:
  void all_reduce(std::span<float> slice, Stream& stream) {
    const Index bucket = first_column(as_matrix(slice), setup_.gradients) / own_setup_->bucket_size;
    setup_.spans.begin(stream, Activity::exchange, static_cast<int>(bucket));
    setup_.transport->all_reduce(as_matrix(slice), stream);
    setup_.transport->end_bucket();
    setup_.spans.end(stream);
  }

  entry::Buckets make_;
  std::optional<BucketSetup> own_setup_;
  std::unique_ptr<Buckets> own_;
};

// The student's step does the whole exchange and the update, after backward. The run's own optimizer is never called.
class ExchangeWithOwnOptimizer final : public AllreduceExchange {
 public:
  ExchangeWithOwnOptimizer(const ExchangeSetup& setup, entry::Sharded make)
      : AllreduceExchange(setup),
        ranks_(setup_),
        own_setup_{as_span(setup.weights),
                   as_span(setup.gradients),
                   OptimizerOptions().learning_rate,
                   kLabMaxNorm,
                   ranks_,
                   [this](std::size_t count) {
                     const std::span<float> state = as_span(setup_.allocate(DType::f32, 1, static_cast<Index>(count)));
                     std::ranges::fill(state, 0.0F);
                     return state;
                   }},
        own_(make(own_setup_)) {}

  void submit(ParameterRange /*ready*/, Stream& /*compute*/) override {}

  void update(WeightUpdater& /*optimizer*/, Stream& compute) override {
    ranks_.compute = &compute;
    setup_.spans.end(setup_.stream);  // that of the loss
    setup_.spans.begin(compute, Activity::optimizer);
    own_->step(++steps_);  // on a CPU, the compute stream is this thread
  }

  ExchangeDescription describe() const override {
    return {.bucket_bytes = {static_cast<double>(setup_.gradients.bytes())}};
  }

 private:
  class WaitingCollectives final : public Collectives {
   public:
    explicit WaitingCollectives(const ExchangeSetup& setup) : setup_(setup) {}

    int rank() const override { return setup_.rank; }
    int size() const override { return setup_.ranks; }
    std::span<float> shard(std::span<float> row) const override {
      return as_span(shard_of(as_matrix(row), rank(), size()));
    }
    void all_reduce(std::span<float> row, int /*line*/) override { run(&Transport::all_reduce, row); }
    void reduce_scatter(std::span<float> row, int /*line*/) override { run(&Transport::reduce_scatter, row); }
    void all_gather(std::span<float> row, int /*line*/) override { run(&Transport::all_gather, row); }

    Stream* compute = nullptr;  // null until the first step

   private:
    void run(void (Transport::*collective)(Matrix, Stream&), std::span<float> row) {
      if (compute != nullptr) setup_.spans.begin(*compute, Activity::exchange);
      setup_.spans.begin(setup_.stream, Activity::exchange, 0);
      (setup_.transport->*collective)(as_matrix(row), setup_.stream);
      setup_.spans.end(setup_.stream);
      setup_.stream.synchronize();
      if (compute != nullptr) setup_.spans.begin(*compute, Activity::optimizer);
    }

    const ExchangeSetup& setup_;
  };

  WaitingCollectives ranks_;
  ShardedSetup own_setup_;
  std::unique_ptr<ShardedOptimizer> own_;
  Index steps_ = 0;
};

// The ranks choose different indices, so their messages cannot be summed on the way. Each rank gets all of them.
class ExchangeWithOwnCompressor final : public AllreduceExchange {
 public:
  ExchangeWithOwnCompressor(const ExchangeSetup& setup, entry::Compression make, bool forgets)
      : AllreduceExchange(setup), make_(make), forgets_(forgets), compressors_(setup.buckets.size()) {
    for (const ParameterRange& bucket : setup.buckets) {
      const Index entries = round_up(ceil_div(bucket.size(), kLabCompression), 4);  // so that each is a whole shard
      messages_.push_back(setup.allocate(DType::f32, 1, 2 * entries * setup.ranks));
    }
  }

  ExchangeDescription describe() const override {
    ExchangeDescription description;
    for (const Matrix& all : messages_) description.bucket_bytes.push_back(static_cast<double>(all.bytes()) / 2);
    return description;
  }

 private:
  static std::span<SparseValue> entries_in(Matrix row) {
    return {reinterpret_cast<SparseValue*>(row.data), row.bytes() / sizeof(SparseValue)};
  }

  void send(int bucket) override {
    const std::span<float> gradients = as_span(part_of(setup_.gradients, bucket));
    const Matrix all = messages_[bucket];
    setup_.spans.begin(setup_.stream, Activity::compression, bucket);
    setup_.stream.call([=, this] {
      std::unique_ptr<Compressor>& own = compressors_[bucket];
      if (!own || forgets_) own = make_(std::ssize(gradients));
      own->compress(gradients, entries_in(shard_of(all, setup_.rank, setup_.ranks)));
    });
    setup_.spans.begin(setup_.stream, Activity::exchange, bucket);
    setup_.transport->all_gather(all, setup_.stream);
    setup_.spans.begin(setup_.stream, Activity::compression, bucket);
    setup_.stream.call([=] {
      std::ranges::fill(gradients, 0.0F);
      for (const SparseValue& sent : entries_in(all)) {
        require(sent.index >= 0 && sent.index < std::ssize(gradients), "a message's indices are those of gradients");
        gradients[sent.index] += sent.value;
      }
    });
  }

  entry::Compression make_;
  bool forgets_;
  std::vector<std::unique_ptr<Compressor>> compressors_;
  std::vector<Matrix> messages_;
};

template <class OwnExchange, class... More>
ExchangeFactory factory_of(More... more) {
  return [=](const ExchangeSetup& setup) -> std::unique_ptr<Exchange> {
    require(setup.transport != nullptr, "a lab's exchange is for several ranks");
    return std::make_unique<OwnExchange>(setup, more...);
  };
}

}  // namespace

void use_allreduce(const Solution& solution, TrainingParts& parts) {
  parts.make_exchange = factory_of<ExchangeOverOwnRing>(solution.entry<entry::Allreduce>());
}

void use_buckets(const Solution& solution, TrainingParts& parts) {
  parts.make_exchange = factory_of<ExchangeWithOwnBuckets>(solution.entry<entry::Buckets>());
}

void use_sharded_optimizer(const Solution& solution, TrainingParts& parts) {
  parts.make_exchange = factory_of<ExchangeWithOwnOptimizer>(solution.entry<entry::Sharded>());
}

void use_compressor(const Solution& solution, TrainingParts& parts) {
  parts.make_exchange = factory_of<ExchangeWithOwnCompressor>(solution.entry<entry::Compression>(), /*forgets=*/false);
}

void use_forgetful_compressor(const Solution& solution, TrainingParts& parts) {
  parts.make_exchange = factory_of<ExchangeWithOwnCompressor>(solution.entry<entry::Compression>(), /*forgets=*/true);
}

}  // namespace lockstep::lab
