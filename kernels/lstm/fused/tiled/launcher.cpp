#include "kernels/lstm/fused/tiled/launcher.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "kernels/lstm/fused/prepare.hpp"
#include "kernels/runtime/carver.hpp"

namespace lockstep::fused {
namespace tiled {
namespace {

// The parts that Arguments describes. Those that start as zeros come first.
struct Scratch {
  std::byte* counters;
  std::byte* mailboxes;
  std::size_t zeroed_bytes;
  std::byte* messages;
  std::byte* parked;
  std::byte* inverse_scales;

  Scratch(Carver& memory, Geometry geometry, const Plan& plan, Pass pass) {
    const std::size_t tiles = std::size_t{1} * plan.directions * plan.tiles;
    const std::size_t blocks = blocks_of(geometry);
    const std::size_t in_backward = pass == Pass::backward ? 1 : 0;
    const std::size_t cells = std::size_t{kTileSequences} * kBlockUnits;
    const std::size_t mailbox = (kParts - 1) * cells * size_of(operand_type(geometry.precision));
    counters = memory.bytes(tiles * kCounterStride * sizeof(unsigned));
    mailboxes = memory.bytes(in_backward * blocks * plan.groups * plan.directions * kMaxWorkers * 2 * mailbox);
    zeroed_bytes = memory.used();
    messages = memory.bytes(tiles * 2 * plan.panels * kOperandPanelBytes * (pass == Pass::backward ? kSums : 1));
    parked = memory.bytes(tiles * blocks * cells * sizeof(float));
    inverse_scales = memory.bytes(in_backward * tiles * 2 * blocks * kTileSequences * sizeof(float));
  }
};

class Launcher final : public Recurrence {
 public:
  Launcher(Geometry geometry, DeviceInfo limits) : geometry_(geometry), limits_(std::move(limits)) {}

  int units_in_access() const override { return geometry_.alignment(); }
  std::size_t weight_bytes() const override { return 2 * tiled::weight_bytes(geometry_); }
  const std::byte* weights_for(Pass pass, ConstMatrix weights, std::byte* copy, CudaStream& stream) const override {
    if (pass == Pass::backward) return copy + tiled::weight_bytes(geometry_);
    arrange_weights(geometry_, weights, copy, stream);
    return copy;
  }
  std::size_t scratch_bytes(Pass pass, int sequences) const override {
    return carved_bytes<Scratch>(geometry_, plan_for(pass, sequences), pass);
  }
  int bias_parts(int sequences) const override {
    const Plan plan = plan_for(Pass::backward, sequences);
    return plan.groups * plan.workers * kWorkerWarps;
  }

  // Blocks wait for each other, and a cooperative launch starts all of them or none.
  void run(Pass pass, const RecurrenceArguments& common, CudaStream& stream) const override {
    const Plan plan = plan_for(pass, common.index.sequences);
    const auto scratch =
        carve<Scratch>({common.scratch, scratch_bytes(pass, common.index.sequences)}, geometry_, plan, pass);
    const void* const kernel = kernel_for(pass, geometry_.precision);
    prepare(kernel, prepared_.at(static_cast<std::size_t>(pass)));
    for (int direction = 0; direction < geometry_.directions; direction += plan.directions) {
      stream.zero(common.scratch, scratch.zeroed_bytes);
      Arguments arguments{common,
                          plan,
                          direction,
                          reinterpret_cast<unsigned*>(scratch.counters),
                          scratch.messages,
                          scratch.parked,
                          reinterpret_cast<float*>(scratch.inverse_scales),
                          scratch.mailboxes};
      std::array<void*, 1> pointers{&arguments};
      check_cuda(
          cudaLaunchCooperativeKernel(kernel, dim3(blocks_of(geometry_), plan.groups, plan.directions), dim3(kThreads),
                                      pointers.data(), plan.panel_bytes() + kOtherSharedBytes, stream.native()),
          "launching the recurrence");
    }
  }

  int blocks(Pass pass, int sequences) const override {
    const Plan plan = plan_for(pass, sequences);
    return blocks_of(geometry_) * plan.groups * plan.directions;
  }

  double estimated_microseconds(TypicalBatch batch) const override {
    return pass_cost(geometry_, plan_for(Pass::forward, batch.sequences), batch) +
           pass_cost(geometry_, plan_for(Pass::backward, batch.sequences), batch);
  }

 private:
  Plan plan_for(Pass pass, int sequences) const {
    return plan_launch(geometry_, sequences, multiprocessors_for(pass, limits_), limits_.shared_memory_per_block);
  }

  Geometry geometry_;
  DeviceInfo limits_;
  mutable std::array<std::atomic<bool>, 2> prepared_{};  // at the first launch, as choosing a variant needs no GPU
};

}  // namespace
}  // namespace tiled

Candidate tiled_recurrence(Geometry geometry, const DeviceInfo& limits) {
  constexpr std::size_t kLeastSharedBytes = std::size_t{192} * 1024;
  if (limits.compute_capability != 90 || limits.shared_memory_per_block < kLeastSharedBytes) {
    return {.obstacle = "needs a Hopper GPU (sm_90)"};
  }
  const int largest = multiprocessors_for(Pass::backward, limits) / tiled::kParts * tiled::kParts * kBlockUnits;
  if (geometry.hidden <= largest) return {std::make_unique<tiled::Launcher>(geometry, limits)};
  return {.obstacle = fmt::format("holds at most {} hidden units on this GPU, not {}", largest, geometry.hidden)};
}

}  // namespace lockstep::fused
