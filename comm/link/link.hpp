// A model of the link between ranks: how long an allreduce takes on it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

inline constexpr int kMostNetworkCards = 64;

// The times of an allreduce, as measured on one machine.
struct LinkCurve {
  struct Point {
    double bytes = 0;
    double ms = 0;
  };

  int ranks = 0;
  std::vector<Point> points;  // by rising size
};

// The least and the most that a real time may be, as multiples of its estimate.
struct Spread {
  double low = 1;
  double high = 1;
};

struct Link {
  std::string name;       // what selects it: a name, a rate and a latency, or a file
  double gb_per_s = 0;    // each direction; a GB is 1e9 bytes
  double latency_us = 0;  // of one hop of the ring
  bool between_nodes = false;
  bool is_explicit = false;         // it was given as a rate and a latency
  std::optional<bool> peer_access;  // of PCIe
  int network_cards = 1;            // of a node; the rate is of all of them
  // A node with several cards has a GPU for each, so only one hop in that many crosses the network. The others take
  // this.
  std::optional<double> hop_within_node_us;
  double least_us = 0;  // that the hops take together, however few they are
  Spread spread;        // of machines that have this link
  LinkCurve curve;      // it has points if the link was measured

  // A ring makes 2(N - 1) hops, each with an Nth of the bytes. A reduce-scatter or an all-gather makes half of them.
  double allreduce_ms(double bytes, int ranks) const;
  Spread spread_on(int ranks) const;
  bool is_measured() const { return !curve.points.empty(); }
  bool assumes_no_peer_access() const { return peer_access == false && !name.ends_with("+host"); }
  // The name, with what it assumes, for a sentence.
  std::string description() const;
};

// The link on which `ranks` take these times to sum a few bytes, and to sum `bytes`.
Link fit_link(double few_bytes_ms, double bytes, double bytes_ms, int ranks);
// The link that follows the curve, which has at least one point, and none of zero bytes.
Link link_through(LinkCurve curve);
// The network of nodes that each have `cards` of this one. A link that cannot have cards is an InputError.
Link with_network_cards(Link link, int cards);
// A ring moves at the pace of its slowest hop, so once it leaves a node the network counts too.
Link link_of_ring(const Link& within, const Link& between, int ranks, int ranks_a_node);

// named_links.cpp

// Leaves out the PCIe slots with peer access that are too narrow to gain by it.
std::vector<Link> named_links();
// Reads a name, or a rate and a latency such as "3.2GB/s,10us".
std::optional<Link> find_link(const std::string& spec);
// The same, but anything else is an InputError.
Link parse_link(const std::string& spec);

// One process stands in for one of `ranks`, and waits for the modelled link in place of a real exchange.
struct Rehearsal {
  int ranks = 2;
  Link link;
};

}  // namespace lockstep
