#pragma once

#include "engine/report/drawing/axis.hpp"

namespace lockstep::report {

// For seconds since 1970. The ticks are at round times, days, months or years, and are labelled in ISO form.
Axis time_axis(double low, double high);

}  // namespace lockstep::report
