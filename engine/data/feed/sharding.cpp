#include "engine/data/feed/sharding.hpp"

#include <algorithm>
#include <queue>

namespace lockstep {

std::vector<std::vector<Sample>> split_by_work(std::span<const Sample> samples, int parts) {
  const std::vector<Sample> sorted = longest_first(samples);
  if (parts == 1) return {sorted};
  std::vector<std::vector<Sample>> shares(parts);
  if (sorted.empty() || sorted.front().length == sorted.back().length) {  // the rule comes down to dealing them out
    for (std::size_t i = 0; i < sorted.size(); ++i) shares[i % parts].push_back(sorted[i]);
    return shares;
  }

  using Load = std::pair<Index, int>;  // tokens, then the share's number to break ties alike on every rank
  std::priority_queue<Load, std::vector<Load>, std::greater<>> lightest;
  for (int part = 0; part < parts; ++part) lightest.emplace(0, part);

  for (const Sample& sample : sorted) {
    const auto [tokens, part] = lightest.top();
    lightest.pop();
    shares[part].push_back(sample);
    lightest.emplace(tokens + sample.length, part);
  }
  return shares;
}

Index tokens_in(std::span<const Sample> samples) {
  Index tokens = 0;
  for (const Sample& sample : samples) tokens += sample.length;
  return tokens;
}

}  // namespace lockstep
