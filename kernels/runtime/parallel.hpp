// For work on the host outside the steps, such as reading data or preparing a file.
#pragma once

#include <functional>

#include "kernels/runtime/numeric.hpp"

namespace lockstep {

// One for each core that the calling thread may use, up to a few.
int parallel_threads();

// Calls `work` once with each index below `count`, on the calling thread and on others, and returns when all calls have
// ended. If any throw, so does this.
void for_each_in_parallel(Index count, const std::function<void(Index)>& work);

}  // namespace lockstep
