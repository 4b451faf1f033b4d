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
    {Part::forward, "forward", "The model and the loss."},
    {Part::backward, "backward", "Computing the gradients."},
    {Part::optimizer, "optimizer", "Updating the weights."},
    {Part::exchange, "exchange", "Transfer of gradients that backward did not hide."},
    {Part::peer_wait, "peer wait", "Waiting for a later rank."},
    {Part::input, "input", "Making the batch, or waiting for the loader."},
    {Part::copy, "copy", "Waiting for the batch to reach the device."},
    {Part::allocator, "allocator", "Held up by the driver's allocator."},
    {Part::launch, "launch", "An idle device, waiting for the host to queue work."},
    {Part::other, "other", "Between the parts."},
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
