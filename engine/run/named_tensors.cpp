#include "engine/run/named_tensors.hpp"

#include <algorithm>

#include "engine/memory/host_zeros.hpp"
#include "kernels/runtime/parallel.hpp"

namespace lockstep {

Tensors zeros_by_name(const std::vector<NamedParameter>& named) {
  Tensors tensors;
  for (const NamedParameter& each : named) tensors[each.name].shape = each.shape;
  for_each_in_parallel(std::ssize(named),
                       [&](Index i) { tensors.at(named[i].name).values = host_zeros(named[i].range.size()); });
  return tensors;
}

Tensors download_by_name(ConstMatrix row, const ParameterStore& parameters, Stream& stream, Tensors room) {
  if (!row.present()) return {};
  const std::vector<NamedParameter> named = parameters.named();
  Tensors tensors = room.empty() ? zeros_by_name(named) : std::move(room);
  for (const auto& [name, shape, range] : named)
    stream.copy(tensors.at(name).values.data(), row.at<float>(0, range.begin), range.size() * sizeof(float));
  stream.synchronize();
  return tensors;
}

Tensors copy_by_name(std::span<const float> row, const ParameterStore& parameters) {
  if (row.empty()) return {};
  const std::vector<NamedParameter> named = parameters.named();
  Tensors tensors = zeros_by_name(named);
  for (const auto& [name, shape, range] : named)
    std::ranges::copy(row.subspan(range.begin, range.size()), tensors.at(name).values.begin());
  return tensors;
}

}  // namespace lockstep
