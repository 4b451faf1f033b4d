// Cuts a row that is laid out like a ParameterStore's into tensors under the parameters' names.
#pragma once

#include "engine/memory/parameter_store.hpp"
#include "engine/run/checkpoint.hpp"

namespace lockstep {

Tensors zeros_by_name(const std::vector<NamedParameter>& named);

// Both give no tensors for an empty row. The first waits for the stream, and fills `room` if that is given: any result
// of zeros_by_name for these parameters.
Tensors download_by_name(ConstMatrix row, const ParameterStore& parameters, Stream& stream, Tensors room = {});
Tensors copy_by_name(std::span<const float> row, const ParameterStore& parameters);

}  // namespace lockstep
