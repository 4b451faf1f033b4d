#pragma once

#include "kernels/runtime/launch.hpp"
#include "kernels/runtime/matrix.hpp"
#include "kernels/runtime/random.hpp"
#include "kernels/sequence/packing.hpp"

namespace lockstep {

// Makes a batch of the built-in workload where it is used, so that nothing crosses the bus.
//
// Inputs are uniform with variance 1. A target mixes an offset, one of the first 16 input columns at two steps, and
// noise. The two steps are this one and the one before; with one target for each sequence, the last and the first. So
// the loss can fall from 1.22 towards 0.25, and only a model that remembers gets below 0.61.
//
// Few columns matter so that a deep model learns within a hundred steps. If all did, it would take several hundred, on
// a path that depends on rounding, and no two kernels' losses could be compared.
struct SyntheticBatch {
  static constexpr std::uint32_t kSourceCols = 16;

  PackedLayout layout;
  RandomKey key;
  Matrix inputs;   // one row for each token
  Matrix targets;  // fp32
  bool target_per_step = true;

  void validate() const {
    require(inputs.rows == layout.host.tokens &&
                targets.rows == (target_per_step ? layout.host.tokens : layout.host.sequences),
            "SyntheticBatch: the matrices fit the layout");
  }
};

// The values of one token, for both versions of the operation.
class SyntheticToken {
 public:
  LOCKSTEP_HOST_DEVICE SyntheticToken(const SyntheticBatch& op, int row, TokenPlace at)
      : input_cols_(static_cast<std::uint32_t>(op.inputs.cols)) {
    const RandomKey sample = op.key.child(op.layout.device.ids[at.slot]);
    now_ = sample.child(at.step);
    earlier_ = sample.child(op.target_per_step && at.step > 0 ? at.step - 1 : 0);
    const bool last = at.step == op.layout.device.lengths[at.slot] - 1;
    target_row_ = op.target_per_step ? row : last ? at.slot : -1;
  }

  // Negative if this token writes no target.
  LOCKSTEP_HOST_DEVICE int target_row() const { return target_row_; }

  LOCKSTEP_HOST_DEVICE float input(Index col) const {
    return kUnitVariance * now_.symmetric(static_cast<std::uint32_t>(col));
  }

  // What a target takes from the inputs. It repeats after kSourceCols columns.
  LOCKSTEP_HOST_DEVICE float signal(Index col) const {
    const std::uint32_t wrapped = static_cast<std::uint32_t>(col) % SyntheticBatch::kSourceCols;
    const std::uint32_t source = wrapped < input_cols_ ? wrapped : wrapped % input_cols_;
    return now_.symmetric(source) + earlier_.symmetric(source);
  }

  LOCKSTEP_HOST_DEVICE float target(Index col) const { return target(col, signal(col)); }
  LOCKSTEP_HOST_DEVICE float target(Index col, float signal) const {
    const auto column = static_cast<std::uint32_t>(col);
    const float noise = now_.symmetric(input_cols_ + column);
    return (column % 2 == 0 ? 0.5F : -0.5F) + kUnitVariance * (0.6F * signal + 0.5F * noise);
  }

 private:
  static constexpr float kUnitVariance = 1.7320508F;  // the square root of 3
  std::uint32_t input_cols_;
  RandomKey now_;
  RandomKey earlier_;
  int target_row_;
};

void run_on_cpu(const SyntheticBatch& op, int threads);
void run_on_cuda(const SyntheticBatch& op, CudaStream& stream);

}  // namespace lockstep
