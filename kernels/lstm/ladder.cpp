#include "kernels/lstm/ladder.hpp"

#include <fmt/format.h>

#include "kernels/lstm/cudnn.hpp"
#include "kernels/lstm/fused/fused.hpp"
#include "kernels/lstm/stepwise.hpp"
#include "kernels/runtime/launch.hpp"

namespace lockstep {

const char* name_of(LstmRung rung) {
  constexpr std::array kNames{"stepwise", "cudnn", "persistent", "cluster"};
  return kNames.at(static_cast<std::size_t>(rung));
}

std::string lstm_refusal(LstmRung rung, const LstmShape& shape, const DeviceInfo& limits) {
  if (rung == LstmRung::stepwise) return "";
  if constexpr (kCudaBuilt) {
    if (limits.kind == DeviceKind::cuda) {
      if (rung == LstmRung::cudnn) return cudnn_refusal(shape);
      return rung == LstmRung::persistent ? persistent_refusal(shape, limits) : cluster_refusal(shape, limits);
    }
  }
  return "needs a GPU";
}

LstmChoice choose_lstm_rung(std::optional<LstmRung> wanted, const LstmShape& shape, const DeviceInfo& limits) {
  if (wanted) {
    const std::string refusal = lstm_refusal(*wanted, shape, limits);
    if (refusal.empty()) return {*wanted};
    throw InputError(fmt::format("--lstm-kernel {} {}; leave the flag out to get the fastest kernel that fits",
                                 name_of(*wanted), refusal));
  }
  if (limits.kind == DeviceKind::cpu) return {LstmRung::stepwise, "the others need a GPU"};

  LstmChoice choice;
  for (auto rung = kLstmRungs.rbegin(); rung != kLstmRungs.rend(); ++rung) {
    choice.rung = *rung;
    const std::string refusal = lstm_refusal(*rung, shape, limits);
    if (refusal.empty()) break;
    choice.why_not_faster += fmt::format("{}{} {}", choice.why_not_faster.empty() ? "" : "; ", name_of(*rung), refusal);
  }
  return choice;
}

std::unique_ptr<LstmKernel> make_lstm_kernel(LstmRung rung, const LstmShape& shape, const DeviceInfo& limits,
                                             Stream& stream) {
  require(lstm_refusal(rung, shape, limits).empty(), "an LSTM kernel is made only for a shape that it accepts");
  if constexpr (kCudaBuilt) {
    switch (rung) {
      case LstmRung::cudnn: return make_cudnn_lstm(shape, as_cuda(stream));
      case LstmRung::persistent: return make_fused_lstm(shape, make_persistent_recurrence(shape, limits), stream);
      case LstmRung::cluster: return make_fused_lstm(shape, make_cluster_recurrence(shape, limits), stream);
      case LstmRung::stepwise: break;
    }
  }
  return make_stepwise_lstm(shape, stream);
}

}  // namespace lockstep
