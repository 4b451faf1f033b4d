// The machine that a rank runs on, as measured.
#pragma once

#include <string>

namespace lockstep {

std::string host_name();

// The GHz that the calling thread really gets, from the wall time of a chain of dependent additions, each of which
// takes one cycle. A low clock and a shared core both show. It takes about `ms`.
double measure_host_ghz(double ms = 10);

// The time that the calling thread, and all threads of this process, have spent on a core.
double thread_cpu_ms();
double process_cpu_ms();

double ms_since_boot();

}  // namespace lockstep
