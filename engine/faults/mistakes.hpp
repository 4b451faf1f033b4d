// The classic ways to train badly, to show what each costs. Each one wraps or replaces a part of the real engine when
// the run is set up. The step knows nothing of them, and the profiler measures them like any other cost.
#pragma once

#include "engine/train/stepper.hpp"

namespace lockstep {

struct RankDelay {
  std::optional<int> rank;  // all ranks, if it is empty
  double ms = 0;
};

// Only forward_only changes the result.
struct Mistakes {
  bool no_shard = false;     // every rank takes the whole batch
  bool unbalanced = false;   // shares have equal counts, and are cut from the batch sorted by length
  bool no_prefetch = false;  // a batch is made only when the step asks for it
  bool host_data = false;    // built-in data is drawn on the host, in fp32
  bool pageable = false;     // batches are staged in ordinary memory
  int pad_to = 0;            // each sequence travels padded to this length
  RankDelay slow_loader;     // added to each batch
  bool no_overlap = false;   // no gradient leaves until backward has ended
  RankDelay slow_rank;       // added to the device's work in each step
  bool forward_only = false;
  std::optional<Link> slow_link;  // each collective of real ranks also takes as long as it would on this link
  bool raw_allocation = false;    // every tensor comes from the driver
  double slow_start_seconds = 0;  // added to connecting the ranks, as enabling peer access can be
  double host_slowdown = 1;       // see SlowHost
};

PlatformOptions with_mistakes(PlatformOptions options, const Mistakes& mistakes);
// A delay for a rank that the job does not have is an InputError.
void apply_mistakes(const Mistakes& mistakes, Platform& platform, StepperPlan& plan);

// A Session, or for forward_only a stepper that stops after the loss.
std::unique_ptr<Stepper> make_eager_stepper(const Mistakes& mistakes, Platform& platform, Model& model,
                                            const StepperPlan& plan);

}  // namespace lockstep
