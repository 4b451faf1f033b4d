// Ranks whose GPUs differ must compute alike, so they plan for a GPU that has only what all of theirs have.
#pragma once

#include <optional>
#include <span>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// The first device, cut down to what every one of them has.
DeviceInfo common_limits(std::span<const DeviceInfo> devices);

// By default bf16 where every device has it, else fp32. A wanted one that some device lacks is an InputError.
Precision choose_precision(std::span<const DeviceInfo> devices, std::optional<Precision> wanted);

// For the user; empty if the devices are alike.
std::string unlike_gpus_note(std::span<const DeviceInfo> devices);

}  // namespace lockstep
