#pragma once

#include "kernels/lstm/lstm.hpp"

namespace lockstep {

// The plain way, for any shape, precision and device.
std::unique_ptr<LstmKernel> make_stepwise_lstm(const LstmShape& shape, Stream& stream);

}  // namespace lockstep
