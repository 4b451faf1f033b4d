#include "engine/data/feed/sharding.hpp"

#include <algorithm>
#include <queue>

namespace lockstep {

std::vector<std::vector<Sample>> split_by_work(std::span<const Sample> samples, int parts) {
  std::vector<Sample> longest_first(samples.begin(), samples.end());
  std::ranges::stable_sort(longest_first, std::greater{}, &Sample::length);

  using Load = std::pair<Index, int>;  // tokens, then the share's number to break ties alike on every rank
  std::priority_queue<Load, std::vector<Load>, std::greater<>> lightest;
  for (int part = 0; part < parts; ++part) lightest.emplace(0, part);

  std::vector<std::vector<Sample>> shares(parts);
  for (const Sample& sample : longest_first) {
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
