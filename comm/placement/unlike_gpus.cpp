#include "comm/placement/unlike_gpus.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/runtime/errors.hpp"
#include "kernels/runtime/setting.hpp"

namespace lockstep {
namespace {

std::string described(std::span<const DeviceInfo> devices, std::span<const DeviceInfo>::iterator device) {
  return fmt::format("rank {} has {} (sm_{})", device - devices.begin(), device->name, device->compute_capability);
}

}  // namespace

DeviceInfo common_limits(std::span<const DeviceInfo> devices) {
  // Up to here each architecture runs the kernels of those before it. Later ones have some that are theirs alone.
  constexpr int kLastInherited = 89;
  DeviceInfo common = devices.front();
  for (const DeviceInfo& device : devices) {
    if (device.compute_capability != common.compute_capability) {
      common.compute_capability = std::min({common.compute_capability, device.compute_capability, kLastInherited});
    }
    common.multiprocessors = std::min(common.multiprocessors, device.multiprocessors);
    common.shared_memory_per_block = std::min(common.shared_memory_per_block, device.shared_memory_per_block);
  }
  return common;
}

Precision choose_precision(std::span<const DeviceInfo> devices, std::optional<Precision> wanted, bool fp16_by_default) {
  const auto first_without = [&](Precision precision) {
    return std::ranges::find_if(devices, [&](const DeviceInfo& each) { return !each.supports(precision); });
  };
  const Precision usual = first_without(Precision::bf16) == devices.end()                      ? Precision::bf16
                          : fp16_by_default && first_without(Precision::fp16) == devices.end() ? Precision::fp16
                                                                                               : Precision::fp32;
  if (!wanted) return usual;
  const auto lacking = first_without(*wanted);
  if (lacking == devices.end()) return *wanted;
  throw InputError(fmt::format(
      "{} {} needs {} or later on every rank, and {}; use {}", setting::kPrecision, name_of(*wanted),
      wanted == Precision::fp16 ? "a Volta GPU (sm_70)" : "an Ampere GPU (sm_80)",
      lacking->kind == DeviceKind::cpu ? "this run is on the CPU" : described(devices, lacking), name_of(usual)));
}

std::string unlike_gpus_note(std::span<const DeviceInfo> devices) {
  const auto other = std::ranges::find_if(devices, [&](const DeviceInfo& each) {
    return each.kind == DeviceKind::cuda && each.name != devices.front().name;
  });
  if (other == devices.end()) return "";
  return fmt::format(
      "The GPUs differ: {} and {}. All ranks use one precision and kernels that each can run, and the slowest sets the "
      "pace.",
      described(devices, devices.begin()), described(devices, other));
}

}  // namespace lockstep
