#include "engine/kineto/matching.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

namespace lockstep::kineto {
namespace {

constexpr double kNoFit = std::numeric_limits<double>::infinity();

double mean_step_ms(const RankSteps& rank) {
  double ms = 0;
  for (const Step& step : rank.steps) ms += step.ms() / static_cast<double>(rank.steps.size());
  return ms;
}

std::map<Index, double> last_collective_ends(const RankSteps& rank) {
  std::map<Index, double> ends;
  for (const Collective& collective : rank.collectives) ends[collective.step] = collective.end;
  return ends;
}

// If the steps are the same, their collectives' ends differ only by the clocks' offset.
double misfit_ms(const std::map<Index, double>& reference, const std::map<Index, double>& ends, Index shift) {
  constexpr std::size_t kLeastSteps = 3;
  std::vector<double> offsets;
  for (const auto& [step, end] : ends) {
    if (reference.contains(step + shift)) offsets.push_back(reference.at(step + shift) - end);
  }
  if (offsets.size() < (shift == 0 ? 1 : kLeastSteps)) return kNoFit;
  return std::ranges::max(offsets) - std::ranges::min(offsets);
}

// A profiler counts steps from its own start. So the numbers are believed unless others fit far better.
Index shift_of(const RankSteps& reference, const RankSteps& rank) {
  constexpr Index kReach = 16;
  constexpr double kCloseFit = 0.002;  // of a step
  const std::map<Index, double> theirs = last_collective_ends(reference);
  const std::map<Index, double> own = last_collective_ends(rank);
  double least_ms = std::min(misfit_ms(theirs, own, 0) / 10, kCloseFit * mean_step_ms(rank));
  Index best = 0;
  const Index firsts = reference.steps.front().number - rank.steps.front().number;
  for (Index shift = firsts - kReach; shift <= firsts + kReach; ++shift) {
    if (const double ms = misfit_ms(theirs, own, shift); ms < least_ms) {
      least_ms = ms;
      best = shift;
    }
  }
  return best;
}

struct Participant {
  std::size_t rank = 0;
  Collective* collective = nullptr;
};

// All ranks of a group issue its collectives in one order. Gloo runs two at a time, so their sizes help to keep that.
std::vector<std::vector<Participant>> pair_by_order(std::vector<RankSteps>& ranks) {
  using Kind = std::tuple<Index, std::string_view, std::string_view, double>;
  std::map<std::pair<Kind, int>, std::vector<Participant>> found;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    std::map<Kind, int> counts;
    for (Collective& each : ranks[rank].collectives) {
      const bool by_size = each.is_allreduce && !each.kind.starts_with("nccl");
      const Kind kind{each.step, each.group.name, each.kind, by_size ? each.bytes : 0};
      found[{kind, counts[kind]++}].push_back({rank, &each});
    }
  }
  std::vector<std::vector<Participant>> paired;
  for (auto& [key, participants] : found) {
    const int size = participants.front().collective->group.size;
    const bool of_all = size == 0 || size == ranks.front().job.world_size;
    if (of_all ? participants.size() == ranks.size() : participants.size() > 1 || size == 1)
      paired.push_back(std::move(participants));
  }
  return paired;
}

// Each rank is placed against those that already are, so it need not share a group with the first.
std::vector<double> clock_offsets(const std::vector<RankSteps>& ranks,
                                  const std::vector<std::vector<Participant>>& paired) {
  std::vector<std::optional<double>> offsets(ranks.size());
  const auto is_placed = [&](const Participant& each) { return offsets[each.rank].has_value(); };
  for (auto next = offsets.begin(); next != offsets.end(); next = std::ranges::find(offsets, std::optional<double>())) {
    *next = -ranks[next - offsets.begin()].steps.front().begin;
    for (std::map<std::size_t, std::vector<double>> votes{{}}; !votes.empty();) {
      votes.clear();
      for (const std::vector<Participant>& participants : paired) {
        const auto placed = std::ranges::find_if(participants, is_placed);
        if (placed == participants.end()) continue;
        const double end = placed->collective->end + offsets[placed->rank].value_or(0);
        for (const Participant& each : participants) {
          if (!is_placed(each)) votes[each.rank].push_back(end - each.collective->end);
        }
      }
      for (auto& [rank, each] : votes) {
        std::ranges::sort(each);
        offsets[rank] = each[each.size() / 2];
      }
    }
  }
  std::vector<double> known(ranks.size());
  std::ranges::transform(offsets, known.begin(), [](std::optional<double> offset) { return offset.value_or(0); });
  return known;
}

// The rank that joins last waits for no other, so its collective is the shortest, and is the transfer alone.
void split_collective(const std::vector<Participant>& participants, const std::vector<double>& offsets, double slack_ms,
                      std::vector<RankSteps>& ranks) {
  Interval together{-kNoFit, kNoFit};
  double total_ms = 0;
  for (const auto& [rank, collective] : participants) {
    together = {std::max(together.begin, collective->begin + offsets[rank]),
                std::min(together.end, collective->end + offsets[rank])};
    total_ms += collective->ms();
  }
  if (together.ms() < -slack_ms) return;  // they are not the same, as where a trace has lost events
  const Participant& last =
      *std::ranges::min_element(participants, {}, [](const Participant& each) { return each.collective->ms(); });
  const double transfer_ms = last.collective->ms();
  for (const Participant& each : participants) each.collective->transfer_ms = transfer_ms;
  const auto count = static_cast<double>(participants.size());
  RankSteps& late = ranks[last.rank];
  late.figures.caused_wait_ms +=
      (total_ms - count * transfer_ms) / std::max(count - 1, 1.0) / static_cast<double>(late.steps.size());
}

}  // namespace

std::optional<std::size_t> keep_common_steps(std::vector<RankSteps>& ranks) {
  std::map<Index, std::size_t> recorded_by;
  for (RankSteps& rank : ranks) {
    const Index shift = &rank == &ranks.front() ? 0 : shift_of(ranks.front(), rank);
    for (Step& step : rank.steps) ++recorded_by[step.number += shift];
    for (Collective& collective : rank.collectives) collective.step += shift;
    for (TimelineEvent& event : rank.timeline) event.step += shift;
  }
  std::erase_if(recorded_by, [&](const auto& step) { return step.second < ranks.size(); });
  if (recorded_by.empty()) return std::nullopt;
  std::size_t lost = 0;
  for (RankSteps& rank : ranks) {
    lost =
        std::max(lost, std::erase_if(rank.steps, [&](const Step& step) { return !recorded_by.contains(step.number); }));
    std::erase_if(rank.collectives, [&](const Collective& each) { return !recorded_by.contains(each.step); });
    std::erase_if(rank.timeline, [&](const TimelineEvent& each) { return !recorded_by.contains(each.step); });
  }
  return lost;
}

std::vector<double> match_collectives(std::vector<RankSteps>& ranks) {
  constexpr double kSlack = 0.05;  // of a step
  const bool alone = ranks.size() == 1 && ranks.front().job.world_size > 1;
  const auto paired = alone ? std::vector<std::vector<Participant>>() : pair_by_order(ranks);
  std::vector<double> offsets = clock_offsets(ranks, paired);
  const double slack_ms = kSlack * mean_step_ms(ranks.front());
  for (const std::vector<Participant>& participants : paired) split_collective(participants, offsets, slack_ms, ranks);
  for (RankSteps& rank : ranks) {
    const Intervals waited = waits_for_peers(rank) & rank.exposed;
    for (Step& step : rank.steps) {
      step.account[Part::peer_wait] = std::min(waited.ms_within(step), step.account[Part::exchange]);
      step.account[Part::exchange] -= step.account[Part::peer_wait];
    }
  }
  return offsets;
}

Intervals waits_for_peers(const RankSteps& rank) {
  std::vector<Interval> waits;
  std::vector<Interval> transfers;
  for (const Collective& each : rank.collectives) {
    const double joined = each.end - each.transfer_ms.value_or(each.ms());
    waits.push_back({each.begin, joined});
    transfers.push_back({joined, each.end});
  }
  return Intervals(std::move(waits)) - Intervals(std::move(transfers));
}

}  // namespace lockstep::kineto
