#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// A slice of the flat parameter or gradient buffer, in elements.
struct ParameterRange {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  bool operator==(const ParameterRange&) const = default;
};

struct NamedParameter {
  std::string name;
  std::vector<Index> shape;
  ParameterRange range;
};

Index elements_of(std::span<const Index> shape);

// Cuts the gradients into the pieces that are sent together. `layers` are adjacent, in the order backward ends them.
//
// Small buckets pay the link's latency often; large ones leave late and overlap less. A layer's gradients all come
// ready at once, so a bucket ends with its layer unless it is still under `least` elements, and a layer over `most` is
// cut into equal parts.
std::vector<ParameterRange> plan_buckets(std::span<const ParameterRange> layers, Index least, Index most);

// With a size, a bucket takes as many whole layers as fit. Without one, it is a layer, but at
// least 1 MiB and at most 25.
std::vector<ParameterRange> plan_buckets(std::span<const ParameterRange> layers, std::optional<double> mib, DType type);

}  // namespace lockstep
