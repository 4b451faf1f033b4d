// Each lab's checks, from the simplest case to the rules that tell a good solution from one that is only correct. They
// judge by values, counts and order, and never by time.
#pragma once

#include "labs/harness/checker.hpp"

namespace lockstep::lab {

Checks backward_checks();
Checks allocator_checks();
Checks allreduce_checks();
Checks bucket_checks();
Checks sharded_checks();
Checks compression_checks();
Checks kernel_checks();  // on the emulator
Checks kernel_checks_on_gpu();

}  // namespace lockstep::lab
