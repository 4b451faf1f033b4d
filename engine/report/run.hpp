// What the sections of the page need to know about a run.
#pragma once

#include <array>
#include <filesystem>
#include <set>
#include <string_view>

#include "engine/report/field.hpp"

namespace lockstep::report {

struct PartLook {
  const char* name;  // in summary.json, and of its colour in figure.css
  const char* label;
  const char* meaning;
};

// The useful parts come first, so that in a stack of bars they line up on the left.
inline constexpr std::size_t kUsefulParts = 3;
inline constexpr std::array<PartLook, 10> kParts{{
    {"forward", "forward", "The model and the loss."},
    {"backward", "backward", "Computing the gradients."},
    {"optimizer", "optimizer", "Updating the weights."},
    {"exchange", "exchange", "Transfer of gradients that backward did not hide."},
    {"peer_wait", "peer wait", "Waiting for a later rank."},
    {"input", "input", "Making the batch, or waiting for the loader."},
    {"copy", "copy", "Waiting for the batch to reach the device."},
    {"allocator", "allocator", "Held up by the driver's allocator."},
    {"launch", "launch", "An idle device, waiting for the host to queue work."},
    {"other", "other", "Between the parts."},
}};

// Its place in kParts. A name that is not there counts as "other".
std::size_t find_part(std::string_view name);
// The colour for a cause of lost time.
const char* colour_of_cause(std::string_view cause);

struct Run {
  std::string name;
  Field summary;
  std::filesystem::path folder;

  bool rehearsed() const { return summary["rehearsed"].is_true(); }
  // Empty if no step was timed.
  std::vector<Field> accounts() const;
  // Over the ranks.
  double mean_step_ms() const;
  double mean_part_ms(const PartLook& part) const;
  double useful_ms() const;
  // The ranks that findings blame.
  std::set<int> culprits() const;
  // All of `ranks` if there are at most `most`. Otherwise that many, evenly spread, with the culprits.
  std::set<int> ranks_to_show(int ranks, int most) const;
};

}  // namespace lockstep::report
