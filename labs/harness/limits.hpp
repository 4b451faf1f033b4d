// Keeps a student's mistake from taking the machine with it, and finds out where it happened. These settings hold for
// the whole process, and for good. They guard against accidents, and are no sandbox.
#pragma once

#include "labs/harness/journal.hpp"

namespace lockstep::lab {

// A case takes milliseconds, so code that computes for this long is taken never to end. Time on a core is counted, so a
// busy machine makes no difference.
constexpr int kCpuSecondsForACase = 3;

// From now on a crash, or the end of the time limit, leaves the signal and the stack in the journal.
void report_crashes_to(const Journal& journal);
// For loops that allocate or print for ever.
void limit_memory_and_output();
// Replaces the last limit.
void limit_cpu_time(int seconds);
// Empties the file that stdout and stderr go to, so that the student sees only the prints of the case that failed.
void forget_output();

}  // namespace lockstep::lab
