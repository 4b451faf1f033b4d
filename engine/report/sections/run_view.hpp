// How the sections show a run: the order and colours of its parts, and which of its ranks stand out.
#pragma once

#include <set>

#include "engine/record/run_record.hpp"

namespace lockstep::report {

struct PartLook {
  Part part;
  const char* label;
  const char* meaning;
};

// The useful parts come first, so that in a stack of bars they line up on the left.
inline constexpr auto kParts = std::to_array<PartLook>({
    {Part::forward, "forward", "Computing the model's output and the loss."},
    {Part::backward, "backward", "Computing the gradients."},
    {Part::optimizer, "optimizer", "Updating the weights."},
    {Part::exchange, "exchange", "Waiting for gradients to cross the link between the ranks."},
    {Part::peer_wait, "peer wait", "Waiting for another rank, which reached the exchange later."},
    {Part::input, "input", "Making the batch, or waiting for the loader that makes it."},
    {Part::copy, "copy", "Waiting for the batch to be copied to the device."},
    {Part::allocator, "allocator", "Waiting for the driver, or the operating system, to give or take back memory."},
    {Part::launch, "launch", "The GPU is idle, waiting for the host's CPU to queue its next kernel."},
    {Part::other, "other", "Gaps between the other parts."},
});
static_assert(kParts.size() == kPartNames.size(), "each part needs a look here, and a colour in figure.css");

// A class of figure.css. Lost time that belongs to no single part has a colour of its own.
constexpr const char* colour_of(std::optional<Part> part) { return part ? name_of(*part) : "loss"; }

// Empty if no step was timed.
inline std::span<const RankProfile> timed_ranks(const RunRecord& run) {
  return run.timed() ? run.profile.ranks : std::span<const RankProfile>();
}
// The mean rank's compute, less any duplicated work and what the exchange added to it.
double useful_ms(const RunRecord& run);
// The ranks that findings blame.
std::set<int> culprits_of(const RunRecord& run);
// All of `ranks` if there are at most `most`. Otherwise that many, evenly spread, and the culprits.
std::set<int> ranks_to_show(const RunRecord& run, int ranks, int most);

}  // namespace lockstep::report
