#include "comm/placement/gpu_sharing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

namespace lockstep {

std::string GpuSharing::note(const DeviceInfo& own) const {
  const std::string where = gpus == 1 ? "one GPU" : fmt::format("{} GPUs", gpus);
  if (parts) {
    return fmt::format(
        "These figures are from parts of {}: a rank has {}% of a card, which is {} multiprocessors. Parts "
        "share the card's memory and its PCIe link, so the times are not those of whole GPUs.",
        where, own.percent_of_gpu, own.multiprocessors);
  }
  if (!take_turns()) return "";
  return fmt::format(
      "{} ranks share {}, and take turns on it. The result is the same, but the times say nothing about a "
      "GPU for each rank. With `lockstep split` they compute at the same time.",
      ranks, where);
}

GpuSharing gpu_sharing_of(const std::vector<std::string>& identities, const std::vector<double>& percents) {
  std::map<std::string, double> taken;
  for (std::size_t rank = 0; rank < identities.size(); ++rank) taken[identities[rank]] += percents[rank];
  return {.ranks = static_cast<int>(identities.size()),
          .gpus = static_cast<int>(taken.size()),
          .parts = std::ranges::max(percents) < 100 &&
                   std::ranges::all_of(taken, [](const auto& gpu) { return gpu.second <= 100; })};
}

// GPUs are compared by identity, not by number: under Slurm every rank may see its own GPU as number 0.
GpuSharing find_gpu_sharing(const World& world, const DeviceInfo& own) {
  const std::vector<std::string> identities = world.gather(own.identity);
  return gpu_sharing_of(identities, world.gather(std::array{static_cast<double>(own.percent_of_gpu)}));
}

}  // namespace lockstep
