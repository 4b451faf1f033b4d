#include "kernels/lstm/fused/resident/launcher.hpp"

#include <fmt/format.h>

#include <climits>
#include <cstdint>
#include <utility>

#include "kernels/lstm/fused/padding.hpp"
#include "kernels/lstm/fused/prepare.hpp"

namespace lockstep::fused {
namespace resident {
namespace {

constexpr std::array kPasses{Pass::forward, Pass::backward};

// A block that spins on one that has not started would wait for ever. The hardware starts the blocks of a cluster
// together, and a cooperative launch starts all blocks or none, whatever else holds part of the GPU.
enum class Start { as_clusters, cooperative };

class Launcher final : public Recurrence {
 public:
  Launcher(Geometry geometry, const KernelPair& kernels, Start start, const DeviceInfo& limits)
      : geometry_(geometry), kernels_(kernels), start_(start) {
    for (const Pass pass : kPasses) {
      groups_.at(static_cast<std::size_t>(pass)) =
          std::min(multiprocessors_for(pass, limits) / blocks_of(geometry),
                   start == Start::as_clusters ? clusters(pass, limits) : INT_MAX);
    }
  }

  bool has_room() const { return std::ranges::min(groups_) > 0; }

  int units_in_access() const override { return 2; }
  std::size_t weight_bytes() const override { return padded_weights(nullptr).bytes(); }
  const std::byte* weights_for(Pass /*pass*/, ConstMatrix weights, std::byte* copy, CudaStream& stream) const override {
    const bool aligned = reinterpret_cast<std::uintptr_t>(weights.data) % sizeof(uint4) == 0;
    if (aligned && geometry_.padded() == geometry_.hidden) return weights.data;
    pad_weights(geometry_, weights, padded_weights(copy), stream);
    return copy;
  }

  // The first wave is the largest.
  std::size_t scratch_bytes(Pass pass, int sequences) const override {
    return mailbox_bytes(pass, waves(pass, sequences).front());
  }
  int bias_parts(int sequences) const override {
    const Wave last = waves(Pass::backward, sequences).back();
    return (last.first_group + last.groups) * (kernel(Pass::backward).threads - kProductThreads) / 32;
  }

  void run(Pass pass, const RecurrenceArguments& common, CudaStream& stream) const override {
    for (const Wave& wave : waves(pass, common.index.sequences)) {
      stream.zero(common.scratch, mailbox_bytes(pass, wave));
      Arguments arguments{common, wave};
      std::array<void*, 1> pointers{&arguments};
      cudaLaunchAttribute attribute{};
      const cudaLaunchConfig_t config = configure(pass, wave, stream.native(), attribute);
      check_cuda(cudaLaunchKernelExC(&config, kernel(pass).function, pointers.data()), "launching the recurrence");
    }
  }

  int blocks(Pass pass, int sequences) const override {
    const Wave first = waves(pass, sequences).front();
    return blocks_of(geometry_) * first.groups * first.directions;
  }

  double estimated_microseconds(TypicalBatch batch) const override {
    const StepCosts costs = step_costs(geometry_, start_ == Start::as_clusters);
    double total = 0;
    for (const Pass pass : kPasses) {
      for (const Wave& wave : waves(pass, batch.sequences)) total += wave_cost(wave, costs, batch);
    }
    return total;
  }

 private:
  const Kernel& kernel(Pass pass) const { return kernels_.at(static_cast<std::size_t>(pass)); }
  Matrix padded_weights(std::byte* memory) const {
    return {memory, operand_type(geometry_.precision), geometry_.gate_cols(), geometry_.padded()};
  }
  std::vector<Wave> waves(Pass pass, int sequences) const {
    return plan_waves(sequences, geometry_.directions, groups_.at(static_cast<std::size_t>(pass)));
  }
  std::size_t mailbox_bytes(Pass pass, const Wave& wave) const {
    return kernel(pass).mailbox_bytes * 2 * wave.tiles_per_group() * wave.groups * wave.directions;
  }

  cudaLaunchConfig_t configure(Pass pass, const Wave& wave, cudaStream_t stream, cudaLaunchAttribute& attribute) const {
    const auto blocks = static_cast<unsigned>(blocks_of(geometry_));
    if (start_ == Start::as_clusters) {
      attribute.id = cudaLaunchAttributeClusterDimension;
      attribute.val.clusterDim = {blocks, 1, 1};
    } else {
      attribute.id = cudaLaunchAttributeCooperative;
      attribute.val.cooperative = 1;
    }
    prepare(kernel(pass).function, prepared_.at(static_cast<std::size_t>(pass)));
    return {.gridDim = dim3(blocks, wave.groups, wave.directions),
            .blockDim = dim3(kernel(pass).threads),
            .dynamicSmemBytes = kernel(pass).shared_bytes,
            .stream = stream,
            .attrs = &attribute,
            .numAttrs = 1};
  }

  // A cluster must lie within one GPC, and those differ in size, so only the driver knows how many fit. One group more
  // than that would wait for a whole recurrence and double the time.
  int clusters(Pass pass, const DeviceInfo& limits) const {
    const void* const function = kernel(pass).function;
    check_cuda(cudaFuncSetAttribute(function, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
               "allowing clusters of over 8 blocks");
    cudaLaunchAttribute attribute{};
    const cudaLaunchConfig_t config = configure(pass, {.directions = 1, .groups = 1}, nullptr, attribute);
    int count = 0;
    check_cuda(cudaOccupancyMaxActiveClusters(&count, function, &config), "counting clusters");
    // The exchange may lie in a GPC that a cluster would have used, even if the GPU has multiprocessors to spare.
    const int blocks = blocks_of(geometry_);
    return count - (pass == Pass::backward ? (limits.reserved_in_backward + blocks / 2) / blocks : 0);
  }

  Geometry geometry_;
  KernelPair kernels_;
  Start start_;
  std::array<int, 2> groups_{};                          // that the GPU holds at once in each pass
  mutable std::array<std::atomic<bool>, 2> prepared_{};  // at the first launch, as choosing a variant needs no GPU
};

Candidate candidate_of(Geometry geometry, std::optional<KernelPair> (*kernels_for)(Geometry), Start start,
                       const DeviceInfo& limits) {
  const auto fits = [&](int hidden) {
    Geometry tried = geometry;
    tried.hidden = hidden;
    const std::optional<KernelPair> kernels = kernels_for(tried);
    return kernels && blocks_of(tried) <= multiprocessors_for(Pass::backward, limits) &&
           std::max(kernels->front().shared_bytes, kernels->back().shared_bytes) <= limits.shared_memory_per_block;
  };
  const std::optional<KernelPair> kernels = kernels_for(geometry);
  if (!kernels || !fits(geometry.hidden)) {
    int largest = 0;
    while (fits(largest + kBlockUnits)) largest += kBlockUnits;
    return {.obstacle = fmt::format("holds at most {} hidden units in {} on this GPU, not {}", largest,
                                    name_of(geometry.precision), geometry.hidden)};
  }
  auto launcher = std::make_unique<Launcher>(geometry, *kernels, start, limits);
  if (launcher->has_room()) return {std::move(launcher)};
  return {.obstacle = fmt::format("finds no room on this GPU for a cluster of {} blocks", blocks_of(geometry))};
}

}  // namespace
}  // namespace resident

Candidate persistent_recurrence(Geometry geometry, const DeviceInfo& limits) {
  if (limits.compute_capability < 75) return {.obstacle = "needs a Turing GPU (sm_75) or later"};
  const auto kernels_for = limits.compute_capability < 80 ? resident::turing_kernels : resident::persistent_kernels;
  return resident::candidate_of(geometry, kernels_for, resident::Start::cooperative, limits);
}

Candidate cluster_recurrence(Geometry geometry, const DeviceInfo& limits) {
  if (limits.compute_capability != 90) return {.obstacle = "needs a Hopper GPU (sm_90)"};
  return resident::candidate_of(geometry, resident::cluster_kernels, resident::Start::as_clusters, limits);
}

}  // namespace lockstep::fused
