// A model of the link between ranks: how long an allreduce takes on it.
#pragma once

#include <string>
#include <vector>

namespace lockstep {

struct Link {
  std::string name;       // as parse_link reads it
  double gb_per_s = 0;    // each direction; a GB is 1e9 bytes
  double latency_us = 0;  // of one hop of the ring
  bool between_nodes = false;

  // A ring allreduce makes 2(N - 1) hops, each with an Nth of the bytes.
  double allreduce_ms(double bytes, int ranks) const {
    return 2.0 * (ranks - 1) * (latency_us / 1e3 + bytes / ranks / (gb_per_s * 1e6));
  }
};

// Rates that copies reach in practice, which is about four fifths of the wire's.
std::vector<Link> named_links();
// A name, or a rate and a latency such as "3.2GB/s,10us". Anything else is an InputError.
Link parse_link(const std::string& spec);
// The link on which `ranks` take these times to sum a few bytes, and to sum `bytes`.
Link fit_link(double few_bytes_ms, double bytes, double bytes_ms, int ranks);

// One process stands in for one of `ranks`, and waits for the modelled link in place of a real exchange.
struct Rehearsal {
  int ranks = 2;
  Link link;
};

}  // namespace lockstep
