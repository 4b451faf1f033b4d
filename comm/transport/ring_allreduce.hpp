// The allreduce that NCCL and MPI use for large messages, written out with sends and receives. It is here to be read
// and measured: training uses the libraries'.
//
// The values are cut into a chunk a rank, and each rank talks only to the next and the one before. On three ranks, with
// a digit for each rank whose values a chunk holds:
//
//                      rank 0           rank 1           rank 2
//   start            0    0    0      1    1    1      2    2    2
//   reduce-scatter   0    0    02     01   1    1      2    12   2
//                    0    012  02     01   1    012    012  12   2
//   allgather        012  012  02     01   012  012    012  12   012
//                    012  012  012    012  012  012    012  012  012
//
// Each of N ranks sends 2 (N - 1) chunks of S / N bytes: under 2 S however many ranks there are, with every link busy
// at once. The price is 2 (N - 1) latencies in a row, which is why the libraries use a tree for small messages.
#pragma once

#include <span>
#include <vector>

#include "comm/world/world.hpp"

namespace lockstep {

class RingAllreduce {
 public:
  // Communicates.
  RingAllreduce(const World& world, double timeout_seconds)
      : ring_(world.native()), timeout_seconds_(timeout_seconds) {}

  // values = the sum of all ranks' values, which are in host memory and equally many. One rank finishes each sum and
  // the others copy it, so all end with the same bits.
  //
  // Throws if a neighbour keeps it waiting for the timeout. The ring is then broken, and the job should end.
  void sum(std::span<float> values);

 private:
  std::span<float> chunk(std::span<float> values, int number) const;
  void pass_on(std::span<const float> outgoing, std::span<float> incoming) const;

  World ring_;  // its own, so that no other message can be taken for a chunk
  double timeout_seconds_;
  std::vector<float> received_;
};

}  // namespace lockstep
