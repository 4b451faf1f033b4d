#include <fmt/ranges.h>

#include <array>
#include <numeric>
#include <set>

#include "api/lockstep_labs.hpp"
#include "engine/io/plural.hpp"
#include "labs/checks/checks.hpp"
#include "labs/harness/simulated_ranks.hpp"
#include "labs/harness/test_values.hpp"

namespace lockstep::lab {
namespace {

// What one rank has sent.
struct Traffic {
  Index values = 0;
  Index messages = 0;
  std::set<int> receivers;
  Index round = 0;  // in which its last message ended, if a rank can take part in one message a round
};

// Is called just before a message overwrites `incoming`.
using ReceiveWatcher =
    std::function<void(int rank, int line, std::span<const float> incoming, std::span<const float> message)>;

// Matches each send with its receive.
class Network {
 public:
  struct Call {
    int other = 0;
    int line = 0;
    bool sends = false;
    std::span<const float> outgoing;
    std::span<float> incoming;
  };

  Network(Checker& checker, SimulatedRanks& ranks)
      : traffic(ranks.size()), checker_(checker), ranks_(ranks), waiting_(ranks.size()) {}

  int size() const { return ranks_.size(); }

  void make_call(int rank, const Call& call) {
    const char* doing = call.sends ? "send to" : "receive from";
    if (call.other < 0 || call.other >= size()) {
      checker_.fail("At line {}, rank {} tries to {} rank {}, but the ranks are 0 to {}.{}", call.line, rank, doing,
                    call.other, size() - 1,
                    call.other < 0 ? " In C++, -1 % n is -1: add n before you take the remainder." : "");
    }
    if (call.other == rank)
      checker_.fail("At line {}, rank {} tries to {} itself, and would wait for ever.", call.line, rank, doing);

    std::optional<Call>& partner = waiting_[call.other];
    if (!partner || partner->other != rank || partner->sends == call.sends) {
      waiting_[rank] = call;
      const std::size_t count = call.sends ? call.outgoing.size() : call.incoming.size();
      return ranks_.wait(rank, fmt::format("at line {} to {} {} {} rank {}", call.line, call.sends ? "send" : "receive",
                                           counted(count, "value"), call.sends ? "to" : "from", call.other));
    }
    call.sends ? deliver(call, *partner) : deliver(*partner, call);
    partner.reset();
    ranks_.wake(call.other);
  }

  std::vector<Traffic> traffic;
  ReceiveWatcher watcher;

 private:
  void deliver(const Call& send, const Call& receive) {
    const int from = receive.other;
    const int to = send.other;
    if (send.outgoing.size() != receive.incoming.size()) {
      checker_.fail(
          "Rank {} sends {} to rank {} at line {}, but rank {} asks for {} at line {}. Both must name the same chunk, "
          "and chunks can differ in size.",
          from, counted(send.outgoing.size(), "value"), to, send.line, to, receive.incoming.size(), receive.line);
    }
    watcher(to, receive.line, receive.incoming, send.outgoing);
    std::ranges::copy(send.outgoing, receive.incoming.begin());
    traffic[from].values += std::ssize(send.outgoing);
    traffic[from].messages += 1;
    traffic[from].receivers.insert(to);
    traffic[from].round = traffic[to].round = std::max(traffic[from].round, traffic[to].round) + 1;
  }

  Checker& checker_;
  SimulatedRanks& ranks_;
  std::vector<std::optional<Call>> waiting_;
};

class SimulatedPeers final : public Peers {
 public:
  SimulatedPeers(Network& network, int rank) : network_(network), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return network_.size(); }
  void send(int to, std::span<const float> values, int line) override {
    network_.make_call(rank_, {.other = to, .line = line, .sends = true, .outgoing = values});
  }
  void receive(int from, std::span<float> values, int line) override {
    network_.make_call(rank_, {.other = from, .line = line, .incoming = values});
  }

 private:
  Network& network_;
  int rank_;
};

using RankValues = std::vector<std::vector<float>>;

struct RingRun {
  RankValues values;
  std::vector<Traffic> traffic;
  std::string lost_sum;  // says where a receive first overwrote a finished sum
};

RingRun run_ring(Checker& checker, const RankValues& start, const char* described, float finished_sum = NAN) {
  const auto size = static_cast<int>(start.size());
  checker.begin(
      fmt::format("{} and {}, where {}", counted(size, "rank"), counted(start[0].size(), "value"), described));
  SimulatedRanks ranks(checker, size,
                       "A send returns only when its receiver has called receive, and a receive only when its sender "
                       "has called send. Ranks that all begin with the same call wait for each other for ever, so let "
                       "some ranks receive first.");
  Network network(checker, ranks);
  RankValues end(size);
  std::vector<std::span<const float>> held(size);
  std::string lost_sum;
  network.watcher = [&](int rank, int line, std::span<const float> incoming, std::span<const float> message) {
    const bool is_own = std::less_equal()(held[rank].data(), incoming.data()) &&
                        std::less()(incoming.data(), held[rank].data() + held[rank].size());
    if (!lost_sum.empty() || !is_own || incoming.empty() || incoming[0] != finished_sum || message[0] == finished_sum)
      return;
    lost_sum = fmt::format(
        " Rank {} had the right sum in element {}, but the receive at line {} overwrote it. Does each rank begin the "
        "all-gather with the chunk that it has finished?",
        rank, incoming.data() - held[rank].data(), line);
  };
  ranks.run([&](int rank) {
    GuardedValues own(start[rank]);
    held[rank] = own.values();
    SimulatedPeers peers(network, rank);
    checker.solution<entry::Allreduce>(rank)(own.values(), peers);
    if (!own.margins_intact()) checker.fail("Rank {} wrote outside its values.", rank);
    end[rank].assign(own.values().begin(), own.values().end());
  });
  return {end, network.traffic, lost_sum};
}

// Each digit of a sum of powers of ten says how often one rank's value went into it.
std::string read_digits(float sum, int ranks) {
  if (!(sum >= 0 && sum < std::pow(10, ranks)) || sum != std::floor(sum))
    return "That is no sum of the ranks' values. Add them, and do not divide.";
  std::vector<std::string> faults;
  auto digits = static_cast<int>(sum);
  for (int rank = 0; rank < ranks; ++rank, digits /= 10) {
    if (digits % 10 == 0) faults.push_back(fmt::format("rank {}'s value is missing", rank));
    if (digits % 10 > 1) faults.push_back(fmt::format("rank {}'s value is in it {} times", rank, digits % 10));
  }
  return fmt::format("So {}.", fmt::join(faults, ", and "));
}

void check_contributions(Checker& checker, int ranks, Index count) {
  RankValues start;
  float sum = 0;
  for (int rank = 0; rank < ranks; ++rank) sum += start.emplace_back(count, std::pow(10, rank)).front();
  const RingRun run = run_ring(checker, start, "rank 0's are all 1, rank 1's all 10, and so on", sum);
  const RankValues& end = run.values;
  for (int rank = 0; rank < ranks; ++rank) {
    const auto wrong = std::ranges::find_if(end[rank], [&](float value) { return value != sum; });
    if (wrong == end[rank].end()) continue;
    std::string all;
    for (int each = 0; each < ranks && count <= 12; ++each)
      all += fmt::format("\n  rank {} ends with {:>{}}", each, fmt::join(end[each], " "), ranks);
    checker.fail("On rank {}, element {} is {} and should be {}. {}{}{}", rank, wrong - end[rank].begin(), *wrong, sum,
                 read_digits(*wrong, ranks), run.lost_sum, all);
  }
}

RingRun check_places(Checker& checker, int ranks, Index count) {
  RankValues start(ranks, std::vector<float>(count));
  for (std::vector<float>& values : start) std::iota(values.begin(), values.end(), 0.0F);
  RingRun run = run_ring(checker, start, "element i is i on every rank");
  for (int rank = 0; rank < ranks; ++rank) {
    for (Index i = 0; i < count; ++i) {
      if (run.values[rank][i] == static_cast<float>(i * ranks)) continue;
      checker.fail(
          "On rank {}, element {} is {} and should be {}. Is each chunk received into the same elements that it was "
          "sent from?",
          rank, i, run.values[rank][i], i * ranks);
    }
  }
  return run;
}

void check_sums(Checker& checker, int ranks, Index count) {
  constexpr int kMostDigits = 7;  // that a float holds exactly
  if (ranks <= kMostDigits) check_contributions(checker, ranks, count);
  check_places(checker, ranks, count);
}

void two_ranks(Checker& checker) { check_sums(checker, 2, 4); }

void any_ranks(Checker& checker) {
  for (const int ranks : {3, 4, 5, 6, 7, 8, 1}) check_sums(checker, ranks, 2 * ranks);
}

void any_count(Checker& checker) {
  for (const Index count : {7, 11, 2, 1, 10'007}) {
    for (const int ranks : {2, 3, 4, 5, 8}) check_sums(checker, ranks, count);
  }
}

void same_bits(Checker& checker) {
  constexpr Index kCount = 100;
  RankValues start(5);
  for (std::size_t rank = 0; rank < start.size(); ++rank) start[rank] = random_values(kCount, rank);
  const RankValues end = run_ring(checker, start, "all are random").values;
  for (Index i = 0; i < kCount; ++i) {
    double sum = 0;
    for (const std::vector<float>& values : start) sum += values[i];
    if (!is_near(end[0][i], sum)) checker.fail("On rank 0, element {} is {} and should be {:g}.", i, end[0][i], sum);
    for (std::size_t rank = 1; rank < end.size(); ++rank) {
      if (end[rank][i] == end[0][i]) continue;
      checker.fail(
          "Element {} is {} on rank 0 but {} on rank {}. Floats that are added in another order round differently, "
          "and the ranks' weights would drift apart. Let one rank finish each sum, and the others copy it.",
          i, end[0][i], end[rank][i], rank);
    }
  }
}

constexpr int kCountedRanks = 8;
constexpr Index kCountedValues = 8000;
constexpr Index kTurns = 2 * (kCountedRanks - 1);

std::vector<Traffic> count_traffic(Checker& checker) {
  return check_places(checker, kCountedRanks, kCountedValues).traffic;
}

void few_bytes(Checker& checker) {
  constexpr Index kChunk = kCountedValues / kCountedRanks;
  const std::vector<Traffic> traffic = count_traffic(checker);
  const auto busiest = std::ranges::max_element(traffic, {}, &Traffic::values);
  if (busiest->values > kTurns * (kChunk + kCountedRanks)) {
    checker.fail(
        "The sums are right, but rank {} sends {} values. In a ring each rank sends only {}: in each of {} turns, one "
        "chunk of {}.",
        busiest - traffic.begin(), busiest->values, kTurns * kChunk, kTurns, kChunk);
  }
  checker.result(
      fmt::format("Of {} ranks with {} values, the busiest sends {}.", kCountedRanks, kCountedValues, busiest->values));
}

void one_neighbour(Checker& checker) {
  for (int rank = 0; const Traffic& sent : count_traffic(checker)) {
    if (sent.receivers.size() > 1) {
      checker.fail("The sums are right, but rank {} sends to ranks {}. In a ring it has a link only to the next rank.",
                   rank, fmt::join(sent.receivers, ", "));
    }
    if (sent.messages > kTurns) {
      checker.fail(
          "The sums are right, but rank {} sends {} messages, and {} are enough. Each one pays the link's latency, so "
          "send a whole chunk at a time.",
          rank, sent.messages, kTurns);
    }
    ++rank;
  }
}

void side_by_side(Checker& checker) {
  const Index rounds = std::ranges::max(count_traffic(checker), {}, &Traffic::round).round;
  if (rounds > 3 * kTurns) {
    checker.fail(
        "The sums are right, but the ranks send one after another, while most links are idle. If messages that travel "
        "at the same time "
        "share a round, your {} turns take {} rounds. They need {} if half of the ranks send while the other half "
        "receive.",
        kTurns, rounds, 2 * kTurns);
  }
  checker.result(fmt::format("Their {} turns take {} rounds of messages.", kTurns, rounds));
}

}  // namespace

Checks allreduce_checks() {
  static constexpr std::array kChecks{Check{"Two ranks get the sum", two_ranks},
                                      Check{"Any number of ranks get the sum", any_ranks},
                                      Check{"Any number of values is summed", any_count},
                                      Check{"All ranks end with the same bits", same_bits},
                                      Check{"No rank sends more than a ring needs", few_bytes},
                                      Check{"Each rank sends whole chunks, to one neighbour", one_neighbour},
                                      Check{"The ranks send at the same time", side_by_side}};
  return kChecks;
}

}  // namespace lockstep::lab
