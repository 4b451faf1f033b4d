#include "engine/data/missing.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

bool is_missing(float value) { return std::isnan(value); }

void drop_steps(std::vector<float>& sequence, Index channels) {
  auto kept = sequence.begin();
  for (auto step = sequence.begin(); step != sequence.end(); step += channels) {
    if (std::any_of(step, step + channels, is_missing)) continue;
    if (kept != step) std::copy(step, step + channels, kept);
    kept += channels;
  }
  sequence.erase(kept, sequence.end());
}

void repeat_previous(std::vector<float>& sequence, Index channels) {
  for (Index channel = 0; channel < channels; ++channel) {
    Index first_known = channel;
    while (first_known < std::ssize(sequence) && is_missing(sequence[first_known])) first_known += channels;
    if (first_known >= std::ssize(sequence)) return sequence.clear();

    float known = sequence[first_known];
    for (Index at = channel; at < std::ssize(sequence); at += channels) {
      if (is_missing(sequence[at])) sequence[at] = known;
      known = sequence[at];
    }
  }
}

}  // namespace

void trim_padding(std::vector<float>& sequence, Index channels) {
  while (!sequence.empty() && std::all_of(sequence.end() - channels, sequence.end(), is_missing)) {
    sequence.resize(sequence.size() - channels);
  }
}

std::optional<Gap> first_gap(const std::vector<float>& sequence, Index channels) {
  const Index at = std::ranges::find_if(sequence, is_missing) - sequence.begin();
  if (at == std::ssize(sequence)) return std::nullopt;
  return Gap{at / channels, at % channels};
}

void mend_gaps(std::vector<float>& sequence, Index channels, MissingPolicy policy) {
  switch (policy) {
    case MissingPolicy::drop: return drop_steps(sequence, channels);
    case MissingPolicy::previous: return repeat_previous(sequence, channels);
    case MissingPolicy::zero: std::ranges::replace_if(sequence, is_missing, 0.0F); return;
    case MissingPolicy::error: return;
  }
}

}  // namespace lockstep
