#pragma once

#include "kernels/cases/catalog.hpp"

namespace lockstep::testing {

// The gradients among `results`, against central differences of the reference along a random direction.
std::vector<cases::Discrepancy> differentiate(const cases::Case& problem, const cases::Values& results);

bool identical(const cases::Values& first, const cases::Values& second);

}  // namespace lockstep::testing
