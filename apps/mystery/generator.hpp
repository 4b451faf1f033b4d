// Turns a seed into a run with a planted cause.
#pragma once

#include <cstdint>
#include <functional>

#include "apps/diagnose/launch.hpp"
#include "apps/mystery/suspects.hpp"

namespace lockstep::mystery {

// All of it follows from the seed, and is the same on every machine.
struct Plan {
  std::uint32_t seed = 0;
  Answer answer;
  int layers = 0;
  int batch = 0;        // the least; a fast machine gets more
  double severity = 0;  // a planted delay, as a multiple of a healthy step's compute
  bool prefetches = true;
};

Plan plan_for(std::uint32_t seed);

// Whether the diagnosis, which knows only the measurements, names that cause and rank, and no rival to them.
bool clearly_shows(const Diagnosis& diagnosis, const Answer& answer);

using Trainer = std::function<RunRecord(const diagnose::Launch&)>;

// Times a healthy job, and then runs it with delays in proportion, so that the mystery looks alike on any machine.
// Other work on the machine can add a cause of its own. Then it tries again, and at last returns nothing.
std::optional<RunRecord> run_with_planted_cause(const Plan& plan, const Trainer& train);

}  // namespace lockstep::mystery
