// The causes that a mystery can have.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "engine/record/findings.hpp"

namespace lockstep::mystery {

inline constexpr const char* kNoCause = "none";
inline constexpr int kRanks = 2;

struct Suspect {
  const char* cause;
  bool has_culprit;  // one rank is at fault
  const char* meaning;
  const char* sign;  // how it shows on the page
};

// A seed chooses by position, so a change to this list changes the mysteries that instructors have set.
inline constexpr auto kSuspects = std::to_array<Suspect>({
    {cause::kInputBound, true, "One rank waits for its loader to make the batch.",
     "One rank's step begins with a long stretch of input. Its compute is as short as the other's, which waits for "
     "it."},
    {cause::kStraggler, true, "One rank takes longer than the other over the same amount of work.",
     "One rank computes for much longer, although both have about as many tokens. The other waits for it."},
    {cause::kLengthImbalance, true, "One rank has more work than the other.",
     "One rank takes longer in every layer, and has more tokens in the same proportion. The other waits for it."},
    {cause::kDuplicatedWork, false, "Both ranks train on the same samples.",
     "The timeline looks healthy, but each rank has as many samples as the whole batch."},
    {cause::kSlowLink, false, "The gradients are sent early, but take too long to cross the link.",
     "The first bucket starts early in backward and the rest follow with no gap, yet they end long after backward."},
    {cause::kPoorOverlap, false, "The link is fast enough, but the gradients are sent late.",
     "The first bucket starts only when backward has ended, although backward is long enough to hide most of them."},
    {kNoCause, false, "Nothing wastes as much as a tenth of the step.",
     "The ranks have half of the batch each and finish together, and nearly all transfer runs beside backward."},
});

// Null if there is none with that cause.
inline const Suspect* find_suspect(std::string_view cause) {
  const auto* const found = std::ranges::find(kSuspects, cause, &Suspect::cause);
  return found != kSuspects.end() ? found : nullptr;
}

struct Answer {
  std::string cause;
  std::optional<int> rank;  // at fault

  bool operator==(const Answer&) const = default;
};

}  // namespace lockstep::mystery
