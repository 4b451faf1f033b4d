// Ring allreduce from sends and receives. The lab's page is docs/course/labs/allreduce.md.
// Check this file with `lockstep lab check FILE`.
#include <cstddef>
#include <lockstep_labs.hpp>
#include <span>
#include <vector>

namespace {

using namespace lockstep;
using namespace lockstep::lab;

// Every rank calls this at the same time, each with its own values. All have equally many. When it returns, values[i]
// must be the sum of all ranks' values[i], on every rank.
//
//   peers.rank()               This rank's number, from 0.
//   peers.size()               How many ranks there are: 1 or more.
//   peers.send(to, span)       Returns only when the rank `to` has received the values.
//   peers.receive(from, span)  Returns when the rank `from` has sent its values into the span, whose size must be
//                              that of the message.
//
// A span is a view of floats that lie elsewhere. values.subspan(first, count) is a part of it, and a
// std::vector<float> can be given in a span's place.
void all_reduce([[maybe_unused]] std::span<float> values, [[maybe_unused]] Peers& peers) {
  // TODO 1: cut the values into one chunk for each rank.

  // TODO 2, reduce-scatter: in each of size - 1 turns, send a chunk to the next rank, and add the chunk that comes
  // from the rank before to your own.

  // TODO 3, all-gather: in size - 1 more turns, pass the finished chunks round.
}

}  // namespace

LOCKSTEP_LAB(allreduce, all_reduce);
