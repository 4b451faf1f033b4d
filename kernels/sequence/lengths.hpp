// The shapes of batch that the built-in workload and the benchmarks use.
#pragma once

#include <vector>

#include "kernels/runtime/random.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

enum class LengthPattern {
  ramp,    // batch, batch - 1, ..., 1
  mixed,   // evenly from max_length down to 20
  full,    // all max_length
  random,  // uniform from 20 to max_length, drawn for each sample
};

// `batch` samples with the ids first_id, first_id + 1, and so on. Where max_length is under 20, mixed and random go
// down to 1.
std::vector<Sample> patterned_samples(LengthPattern pattern, int batch, int max_length, Index first_id, RandomKey key);
double mean_length(LengthPattern pattern, int batch, int max_length);

}  // namespace lockstep
