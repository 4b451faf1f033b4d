// The kernels of a recurrent layer, and the choice among them.
#pragma once

#include <array>
#include <optional>

#include "kernels/lstm/lstm.hpp"

namespace lockstep {

enum class LstmVariant { stepwise, cudnn, persistent, cluster, tiled };

inline constexpr std::array kLstmVariants{LstmVariant::stepwise, LstmVariant::cudnn, LstmVariant::persistent,
                                          LstmVariant::cluster, LstmVariant::tiled};

const char* name_of(LstmVariant variant);

// In all three functions `limits` is the stream's device, or a copy with fewer multiprocessors or less shared memory.

// Says why this variant cannot run this shape. It is empty if the variant can.
std::string why_lstm_unsupported(LstmVariant variant, const LstmShape& shape, const DeviceInfo& limits);

struct LstmChoice {
  LstmVariant variant = LstmVariant::stepwise;
  std::string why_not_faster;  // a clause for each faster variant that cannot run
};

// Returns the variant `wanted`, or else the fastest that can run the shape. If `wanted` cannot, it throws an
// InputError.
LstmChoice choose_lstm_variant(std::optional<LstmVariant> wanted, const LstmShape& shape, const DeviceInfo& limits);

std::unique_ptr<LstmKernel> make_lstm_kernel(LstmVariant variant, const LstmShape& shape, const DeviceInfo& limits,
                                             Stream& stream);

}  // namespace lockstep
