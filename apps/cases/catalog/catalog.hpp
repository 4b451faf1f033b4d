#pragma once

#include <array>

#include "apps/cases/story/story.hpp"

namespace lockstep::classic {

Story no_speed_up(Lab& lab);
Story two_slower_than_one(Lab& lab);
Story better_hardware_slower(Lab& lab);
Story twice_as_long(Lab& lab);
Story gpu_no_faster(Lab& lab);

inline constexpr std::array kCases{
    Case{1, "No speed-up with two GPUs", no_speed_up, true},
    Case{2, "Two GPUs are slower than one", two_slower_than_one, true},
    Case{3, "Better hardware is 4x slower", better_hardware_slower, false},
    Case{4, "Distributed takes twice as long", twice_as_long, true},
    Case{5, "The GPU is no faster than the CPU", gpu_no_faster, false},
};

}  // namespace lockstep::classic
