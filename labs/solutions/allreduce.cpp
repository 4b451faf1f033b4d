// A solution of the lab on ring allreduce.
#include <cstddef>
#include <lockstep_labs.hpp>
#include <span>
#include <vector>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

// The number wraps round the ring. Chunks differ in size by at most one.
std::span<float> chunk(std::span<float> values, int number, int ranks) {
  const std::size_t place = (number + ranks) % ranks;
  const std::size_t begin = values.size() * place / ranks;
  const std::size_t end = values.size() * (place + 1) / ranks;
  return values.subspan(begin, end - begin);
}

// If every rank sent first, none would ever receive.
void pass_on(std::span<const float> outgoing, std::span<float> incoming, Peers& peers) {
  const int next = (peers.rank() + 1) % peers.size();
  const int previous = (peers.rank() + peers.size() - 1) % peers.size();
  const bool sends_first = peers.rank() % 2 == 0;
  if (sends_first) peers.send(next, outgoing);
  peers.receive(previous, incoming);
  if (!sends_first) peers.send(next, outgoing);
}

void all_reduce(std::span<float> values, Peers& peers) {
  const int rank = peers.rank();
  const int ranks = peers.size();
  std::vector<float> received;

  for (int turn = 0; turn < ranks - 1; ++turn) {
    const std::span<float> sums = chunk(values, rank - turn - 1, ranks);
    received.resize(sums.size());
    pass_on(chunk(values, rank - turn, ranks), received, peers);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += received[i];
  }

  // This rank now has the whole sum of chunk rank + 1.
  for (int turn = 0; turn < ranks - 1; ++turn) {
    pass_on(chunk(values, rank + 1 - turn, ranks), chunk(values, rank - turn, ranks), peers);
  }
}

}  // namespace

LOCKSTEP_LAB(allreduce, all_reduce);
