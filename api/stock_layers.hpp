// The engine's own layers, behind the public interface.
#pragma once

#include "api/lockstep.hpp"
#include "engine/layers/linear.hpp"
#include "engine/layers/lstm.hpp"

namespace lockstep {

std::unique_ptr<Layer> as_layer(const Linear& linear, Activation activation);
std::unique_ptr<Layer> as_layer(LstmLayer lstm, Index inputs);
// With two directions, the second half of the columns was read backwards.
std::unique_ptr<Layer> as_layer(Pooling pooling, int directions);

}  // namespace lockstep
