// Quantities as people read them, to three digits.
#pragma once

#include <string>

namespace lockstep {

// "4.25 us", "12.3 ms", "6.10 s"
std::string format_ms(double ms);
// "69.3 MB"
std::string format_bytes(double bytes);
// "42%", "4.2%"
std::string format_share(double part, double whole);

}  // namespace lockstep
