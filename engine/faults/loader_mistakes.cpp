#include <algorithm>

#include "engine/faults/mistakes.hpp"
#include "kernels/delay/delay.hpp"
#include "kernels/runtime/random.hpp"

namespace lockstep {
namespace {

using Shares = std::vector<std::vector<Sample>>;

Shares whole_batch_for_all(std::span<const Sample> samples, int parts) {
  return Shares(parts, std::vector(samples.begin(), samples.end()));
}

Shares split_by_count(std::span<const Sample> samples, int parts) {
  std::vector<Sample> longest_first(samples.begin(), samples.end());
  std::ranges::stable_sort(longest_first, std::greater{}, &Sample::length);
  Shares shares(parts);
  for (std::size_t i = 0; i < samples.size(); ++i) shares[i * parts / samples.size()].push_back(longest_first[i]);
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

class OnDemand final : public BatchFeed {
 public:
  OnDemand(std::unique_ptr<BatchFeed> inner, Stream& compute) : inner_(std::move(inner)), compute_(compute) {}

  PreparedStep take() override {
    compute_.synchronize();  // or the host, being steps ahead of a GPU, would prefetch after all
    return inner_->take();
  }

 private:
  std::unique_ptr<BatchFeed> inner_;
  Stream& compute_;
};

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

}  // namespace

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
  if (mistakes.no_prefetch) {
    parts.scheduler = [&platform](std::unique_ptr<BatchFeed> inner) {
      return std::make_unique<OnDemand>(std::move(inner), platform.compute());
    };
  }
  if (!mistakes.pageable && mistakes.pad_to == 0) return;
  const auto pageable = mistakes.pageable ? std::make_shared<PageableMemory>(platform.device()) : nullptr;
  parts.staging = [&platform, pageable](std::size_t bytes, const PackedIndex& /*index*/, std::size_t /*row_bytes*/) {
    return (pageable ? pageable->allocator : platform.pinned_memory()).allocate_for_host(bytes);
  };
  if (mistakes.pad_to > 0) parts.staging = padded(std::move(parts.staging), mistakes.pad_to, drawn_on_host);
}

}  // namespace lockstep
