#include "engine/faults/mistakes.hpp"

#include <algorithm>
#include <thread>

#include "engine/faults/slow_link.hpp"
#include "engine/io/plural.hpp"
#include "engine/train/session.hpp"
#include "kernels/delay/delay.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep {
namespace {

using Shares = std::vector<std::vector<Sample>>;

Shares whole_batch_for_all(std::span<const Sample> samples, int parts) {
  return Shares(parts, std::vector(samples.begin(), samples.end()));
}

Shares split_by_count(std::span<const Sample> samples, int parts) {
  const std::vector<Sample> sorted = longest_first(samples);
  Shares shares(parts);
  for (std::size_t i = 0; i < samples.size(); ++i) shares[i * parts / samples.size()].push_back(sorted[i]);
  return shares;
}

class SlowSource final : public SourceDecorator {
 public:
  SlowSource(SampleSource& inner, double ms) : SourceDecorator(inner), delay_{ms} {}

  std::vector<Sample> draw(Index step) override {
    run_on_cpu(delay_, 1);
    return SourceDecorator::draw(step);
  }

 private:
  Delay delay_;
};

class DrawnOnHost final : public SourceDecorator {
 public:
  using SourceDecorator::SourceDecorator;

  bool fills_on_device() const override { return false; }
  DType host_type(DType /*operand*/) const override { return DType::f32; }
};

BatchFeed on_demand(Stream& compute, const BatchFeed& inner) {
  return [&compute, inner] {
    compute.synchronize();  // or the host, being steps ahead of a GPU, would prefetch after all
    return inner();
  };
}

// Ordinary host memory, which a GPU's driver must copy once more before it can send it.
struct PageableMemory {
  explicit PageableMemory(Device& device) : allocator(device, host->memory(), {.name = "pageable"}) {}

  std::unique_ptr<Device> host = open_cpu_device(1);
  CachingAllocator allocator;
};

using Staging = decltype(LoaderParts::staging);

// If the data is drawn, so is the padding, as in a loop that draws a whole padded tensor.
Staging padded(Staging inner, Index length, bool drawn) {
  return [inner = std::move(inner), length, drawn](std::size_t bytes, const PackedIndex& index, std::size_t row_bytes) {
    const std::size_t padding = std::max<Index>(length * index.sequences - index.tokens, 0) * row_bytes;
    const std::size_t begin = round_up(bytes, sizeof(float));
    Buffer block = inner(begin + padding, index, row_bytes);
    const RandomKey key(0, RandomUse::data);
    auto* values = reinterpret_cast<float*>(block.data() + begin);
    for (std::uint32_t i = 0; drawn && i < padding / sizeof(float); ++i) values[i] = key.symmetric(i);
    return block;
  };
}

// `delay_ms` is this rank's own, here and in decorate_exchange.
void decorate_loader(const Mistakes& mistakes, double delay_ms, Platform& platform, StepperPlan& plan) {
  LoaderParts& parts = plan.loading.parts;
  if (mistakes.unbalanced) parts.split = split_by_count;
  if (mistakes.no_shard) parts.split = whole_batch_for_all;
  if (delay_ms > 0) {
    parts.source_decorators.emplace_back(
        [=](SampleSource& inner) { return std::make_unique<SlowSource>(inner, delay_ms); });
  }
  const bool drawn_on_host = mistakes.host_data && plan.source->fills_on_device();
  if (drawn_on_host) {
    parts.source_decorators.emplace_back([](SampleSource& inner) { return std::make_unique<DrawnOnHost>(inner); });
  }
  if (mistakes.no_prefetch) parts.scheduler = std::bind_front(on_demand, std::ref(platform.compute()));
  if (!mistakes.pageable && mistakes.pad_to == 0) return;
  const auto pageable = mistakes.pageable ? std::make_shared<PageableMemory>(platform.device()) : nullptr;
  parts.staging = [&platform, pageable](std::size_t bytes, const PackedIndex& /*index*/, std::size_t /*row_bytes*/) {
    return (pageable ? pageable->allocator : platform.pinned_memory()).allocate_for_host(bytes);
  };
  if (mistakes.pad_to > 0) parts.staging = padded(std::move(parts.staging), mistakes.pad_to, drawn_on_host);
}

class SlowedExchange final : public Exchange {
 public:
  SlowedExchange(std::unique_ptr<Exchange> inner, const ExchangeSetup& setup, bool no_overlap, double delay_ms)
      : inner_(std::move(inner)),
        spans_(setup.spans),
        end_(setup.gradients.cols),
        no_overlap_(no_overlap),
        delay_{delay_ms} {}

  // A delay keeps the device busy at the end of forward, so the rank comes late to every sum.
  void sum_loss(Matrix loss, Stream& compute) override {
    if (delay_.ms > 0) {
      spans_.begin(compute, Activity::forward);  // a rank without samples has not begun one
      launch(delay_, compute);
    }
    inner_->sum_loss(loss, compute);
  }

  // Without overlap, all gradients are held back until the last is ready.
  void submit(ParameterRange ready, Stream& compute) override {
    if (!no_overlap_) return inner_->submit(ready, compute);
    if (ready.end == end_) inner_->submit({0, end_}, compute);
  }

  void update(WeightUpdater& optimizer, Stream& compute) override { inner_->update(optimizer, compute); }
  ExchangeDescription describe() const override { return inner_->describe(); }
  void connect(ShardUpdater& optimizer) override { inner_->connect(optimizer); }
  void gather_weights(Stream& compute) override { inner_->gather_weights(compute); }

 private:
  std::unique_ptr<Exchange> inner_;
  SpanRecorder& spans_;
  Index end_;
  bool no_overlap_;
  Delay delay_;
};

void decorate_exchange(const Mistakes& mistakes, double delay_ms, StepperPlan& plan) {
  if (!mistakes.no_overlap && delay_ms == 0) return;
  ExchangeFactory& factory = plan.options.make_exchange;
  factory = [inner = factory, no_overlap = mistakes.no_overlap, delay_ms](const ExchangeSetup& setup) {
    return std::make_unique<SlowedExchange>(inner(setup), setup, no_overlap, delay_ms);
  };
}

// Asks the driver for exactly each block, and gives each back as soon as its streams have finished with it.
class UncachedAllocator final : public CachingAllocator {
 public:
  using CachingAllocator::CachingAllocator;

 private:
  std::size_t segment_size(std::size_t bytes) const override { return bytes; }
  void release(std::byte* address, std::span<Stream* const> other_streams) override {
    CachingAllocator::release(address, other_streams);
    flush();
  }
};

struct NoUpdate final : WeightUpdater {
  void update(Stream& /*stream*/) override {}
};

class ForwardOnly final : public Stepper {
 public:
  ForwardOnly(Platform& platform, Model& model, const StepperPlan& plan)
      : Stepper(platform, model, plan), loader_(platform.loader(*plan.source, plan.loading)) {}

  QueuedSteps queue(Matrix losses) override {
    StepBatches batches = loader_.next();
    Context context = platform_.context();
    context.training = true;
    context.step = batches.step;
    compute_.zero(loss(), sizeof(float));
    for (const Batch& batch : batches.micro_batches) forward_with_loss(batch, batches.targets, context);
    exchange_->sum_loss(loss_, compute_);
    exchange_->update(no_update_, compute_);
    launch(Convert{.from = loss_, .to = losses}, compute_);
    return {{batches.tokens}, std::move(batches.work)};
  }

 private:
  NoUpdate no_update_;
  Loader loader_;
};

double own_delay(Setting setting, const RankDelay& delay, const Platform& platform) {
  const int ranks = platform.rehearsal() ? platform.rehearsal()->ranks : platform.world().size();
  if (delay.rank >= ranks) {
    throw InputError(fmt::format("{} names rank {}, but this job has {}, numbered from 0", setting, *delay.rank,
                                 counted(ranks, "rank")));
  }
  // A rehearsal plays the rank that the others wait for.
  return !delay.rank || platform.rehearsal() || delay.rank == platform.world().rank() ? delay.ms : 0;
}

}  // namespace

PlatformOptions with_mistakes(PlatformOptions options, const Mistakes& mistakes) {
  if (mistakes.raw_allocation) options.new_allocator = make_allocator<UncachedAllocator>;
  const std::chrono::duration<double> delay(mistakes.slow_start_seconds);
  if (delay.count() > 0) options.on_connected = [delay] { std::this_thread::sleep_for(delay); };
  return options;
}

void apply_mistakes(const Mistakes& mistakes, Platform& platform, StepperPlan& plan) {
  decorate_loader(mistakes, own_delay(setting::kSlowLoader, mistakes.slow_loader, platform), platform, plan);
  decorate_exchange(mistakes, own_delay(setting::kSlowRank, mistakes.slow_rank, platform), plan);
  if (mistakes.slow_link && !platform.rehearsal())
    plan.options.make_exchange = over_slow_link(std::move(plan.options.make_exchange), *mistakes.slow_link);
  // A delay of any rank counts, so that all ranks choose the same stepper.
  for (const auto& [made, name] : {std::pair{mistakes.raw_allocation, setting::kRawAllocation},
                                   {mistakes.no_shard, setting::kNoShard},
                                   {mistakes.unbalanced, setting::kUnbalanced},
                                   {mistakes.no_prefetch, setting::kNoPrefetch},
                                   {mistakes.host_data, setting::kHostData},
                                   {mistakes.pageable, setting::kPageableCopies},
                                   {mistakes.pad_to > 0, setting::kPadTo},
                                   {mistakes.slow_loader.ms > 0, setting::kSlowLoader},
                                   {mistakes.no_overlap, setting::kNoOverlap},
                                   {mistakes.forward_only, setting::kForwardOnly},
                                   {mistakes.slow_rank.ms > 0, setting::kSlowRank}}) {
    if (made && !plan.needs_eager_steps) plan.needs_eager_steps = name;
  }
}

std::unique_ptr<Stepper> make_eager_stepper(const Mistakes& mistakes, Platform& platform, Model& model,
                                            const StepperPlan& plan) {
  if (mistakes.forward_only) return std::make_unique<ForwardOnly>(platform, model, plan);
  return std::make_unique<Session>(platform, model, plan);
}

}  // namespace lockstep
