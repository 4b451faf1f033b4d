// The LSTM kernels from slowest to fastest, and the choice among them.
#pragma once

#include <array>
#include <optional>

#include "kernels/lstm/lstm.hpp"

namespace lockstep {

enum class LstmRung { stepwise, cudnn, persistent, cluster };

inline constexpr std::array kLstmRungs{LstmRung::stepwise, LstmRung::cudnn, LstmRung::persistent, LstmRung::cluster};

const char* name_of(LstmRung rung);

// In all three functions `limits` is the stream's device, or a copy with fewer multiprocessors or less shared memory.

// Why this rung cannot serve this shape; empty if it can.
std::string lstm_refusal(LstmRung rung, const LstmShape& shape, const DeviceInfo& limits);

struct LstmChoice {
  LstmRung rung = LstmRung::stepwise;
  std::string why_not_faster;  // a clause for each faster rung that refused
};

// The fastest rung that serves the shape, or the one `wanted`. A wanted one that cannot is an InputError.
LstmChoice choose_lstm_rung(std::optional<LstmRung> wanted, const LstmShape& shape, const DeviceInfo& limits);

std::unique_ptr<LstmKernel> make_lstm_kernel(LstmRung rung, const LstmShape& shape, const DeviceInfo& limits,
                                             Stream& stream);

}  // namespace lockstep
