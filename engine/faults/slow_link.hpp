#pragma once

#include "comm/exchange/exchange.hpp"

namespace lockstep {

// Makes the same exchange, but after each of its collectives the stream waits for as long as `link` would have taken.
// Unlike a rehearsal's, the ranks and their sums are real.
ExchangeFactory over_slow_link(ExchangeFactory make_exchange, Link link);

}  // namespace lockstep
