#pragma once

#include "engine/bench/stopwatch.hpp"
#include "kernels/cases/catalog.hpp"

namespace lockstep::bench {

// The sizes that matter to the operation, in words. Two sizes with the same words give the same case.
std::string describe_shape(const cases::Operation& operation, const cases::Sizes& sizes);

// Checks each version against float64, then times it. A wrong result throws.
std::vector<Row> time_operation(const cases::Operation& operation, const cases::Sizes& sizes, Platform& platform,
                                Stopwatch& stopwatch, const Ceilings& ceilings);

}  // namespace lockstep::bench
