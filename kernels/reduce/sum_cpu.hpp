#pragma once

#include <numeric>
#include <vector>

#include "kernels/runtime/cpu_math.hpp"

namespace lockstep {

// The sum of term(0) to term(count - 1), which does not depend on the number of threads.
template <class Term>
double parallel_sum(Index count, Index cost, int threads, const Term& term) {
  std::vector<double> terms(count);
  parallel_for(count, cost, threads, [&](Index item) { terms[item] = term(item); });
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

}  // namespace lockstep
