// Ranks whose GPUs differ must compute alike, so they plan for a GPU that has only what all of theirs have.
#pragma once

#include <optional>
#include <span>

#include "kernels/runtime/device.hpp"

namespace lockstep {

// Returns the first device, with each limit lowered to what all of the devices have.
DeviceInfo common_limits(std::span<const DeviceInfo> devices);

// The default is the first of bf16, fp16 and fp32 that every device has. If some device lacks `wanted`, this throws an
// InputError.
Precision choose_precision(std::span<const DeviceInfo> devices, std::optional<Precision> wanted,
                           bool fp16_by_default = true);

// Returns a note for the user, which is empty if the devices are alike.
std::string unlike_gpus_note(std::span<const DeviceInfo> devices);

}  // namespace lockstep
