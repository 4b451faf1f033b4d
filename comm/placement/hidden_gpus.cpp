#include "comm/placement/hidden_gpus.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "kernels/runtime/build_config.hpp"
#include "kernels/runtime/probe/gpu_probe.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {

std::string hidden_gpus_note(std::span<const GpuSight> ranks) {
  for (const GpuSight& rank : ranks) {
    for (const GpuSight& peer : ranks) {
      if (peer.machine != rank.machine || peer.own.empty() || rank.own.empty()) continue;
      if (std::ranges::count(rank.visible, peer.own) > 0) continue;
      return fmt::format(
          "Rank {} cannot see the GPU of rank {}, so direct copies between them may fail. Let each rank see all of its "
          "machine's GPUs: under Slurm, ask for {} in place of {}.",
          &rank - ranks.data(), &peer - ranks.data(), setting::kGpusPerNode, setting::kGpusPerTask);
    }
  }
  return "";
}

std::string hidden_gpus_note(const World& world, const DeviceInfo& own) {
  if (world.size() == 1) return "";
  std::string words = fmt::format("{} {}", world.neighbours().front(), own.identity);
  if constexpr (kCudaBuilt) {
    world.agree([&] {
      for (int ordinal = 0; ordinal < count_gpus().count; ++ordinal) words += " " + read_gpu_card(ordinal).identity;
    });
  }
  std::vector<GpuSight> ranks;
  for (const std::string& theirs : world.gather(words)) {
    std::istringstream stream(theirs);
    GpuSight& rank = ranks.emplace_back();
    stream >> rank.machine >> rank.own;
    rank.visible.assign(std::istream_iterator<std::string>(stream), {});
  }
  return hidden_gpus_note(ranks);
}

}  // namespace lockstep
