// A PyTorch state dict names its tensors after the members of somebody's module, and after whatever wrapped that.
#pragma once

#include "engine/io/safetensors.hpp"
#include "engine/memory/parameter_store.hpp"

namespace lockstep {

// Gives the file's tensors the names of the parameters that they stand for. Modules of one kind (recurrent, linear or
// convolutional) are paired by name, by the numbers in their names, or else by their shapes. Returns what was renamed,
// as "module.fc as head". Modules that cannot be paired are an InputError; the tensors' shapes are left to the caller.
std::vector<std::string> adopt_names(TensorFile& file, const std::vector<NamedParameter>& parameters);

}  // namespace lockstep
