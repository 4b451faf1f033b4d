// A step that runs out of memory cannot know how much more it would have asked for. So the flag that would fit is found
// by trying, on this rank alone.
#pragma once

#include "engine/train/stepper.hpp"

namespace lockstep {

// What was needed, and what held the memory.
std::string describe_shortage(const OutOfMemory& error, const ParameterStore& parameters, const StepperPlan& plan);

// Tries a few steps from `first_step` (from 0) with other flags, and says which fit. It changes the weights. The
// stepper that failed must be gone.
std::string find_what_fits(Platform& platform, const StepperFactory& make_stepper, StepperPlan plan, Index first_step);

}  // namespace lockstep
