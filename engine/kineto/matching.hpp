// Finds each collective on every rank. The ranks' clocks need not agree: a collective ends on all of them together.
#pragma once

#include "engine/kineto/rank_steps.hpp"

namespace lockstep::kineto {

// Numbers the steps alike on all ranks, and keeps only those that all recorded. Returns how many the rank that had most
// lost by that. If they have none in common it keeps all, and returns nothing.
std::optional<std::size_t> keep_common_steps(std::vector<RankSteps>& ranks);

// Sets the transfer of each collective that is found on all the ranks of its group that have a trace. It moves the time
// before that from `exchange` to `peer_wait`. Returns what to add to each rank's times to put them on one clock.
std::vector<double> match_collectives(std::vector<RankSteps>& ranks);

// The time that the rank waited for later ones.
Intervals waits_for_peers(const RankSteps& rank);

}  // namespace lockstep::kineto
