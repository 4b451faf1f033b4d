// The learning rate as a function of the update alone, so a resumed run, or a kernel that does many steps in one
// launch, needs no state for it.
#pragma once

#include <cmath>

#include "kernels/runtime/matrix.hpp"

namespace lockstep {

enum class ScheduleKind { constant, cosine };

constexpr const char* name_of(ScheduleKind kind) { return kind == ScheduleKind::cosine ? "cosine" : "constant"; }

// A linear warm-up, then a constant rate or PyTorch's CosineAnnealingLR over the steps that are left.
struct Schedule {
  ScheduleKind kind = ScheduleKind::constant;
  Index warmup_steps = 0;
  Index total_steps = 0;  // the cosine would reach 0 just after this update

  // What the learning rate is multiplied by. Updates count from 1.
  LOCKSTEP_HOST_DEVICE double factor(Index update) const {
    constexpr double kPi = 3.14159265358979323846;
    if (update <= warmup_steps) return static_cast<double>(update) / static_cast<double>(warmup_steps);
    if (kind == ScheduleKind::constant) return 1;
    if (update > total_steps) return 0;
    const double done =
        static_cast<double>(update - warmup_steps - 1) / static_cast<double>(total_steps - warmup_steps);
    return (1 + cos(kPi * done)) / 2;
  }
};

}  // namespace lockstep
