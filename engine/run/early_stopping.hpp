#pragma once

#include <cmath>

#include "engine/run/run_position.hpp"

namespace lockstep {

// Ends a run whose validation loss has stopped falling.
struct EarlyStopping {
  Index patience = 0;    // epochs in a row without a gain; 0 turns it off
  double min_delta = 0;  // a smaller fall is no gain

  bool on() const { return patience > 0; }
  bool has_run_out(const RunPosition& position) const { return on() && position.epochs_since_best >= patience; }

  bool is_gain(const RunPosition& position, double loss) const {
    return std::isfinite(loss) && (position.best_step == 0 || loss < position.best_loss - min_delta);
  }

  // Books an epoch's validation loss. Returns whether the weights are now the best.
  bool judge(RunPosition& position, double loss) const {
    if (!is_gain(position, loss)) {
      ++position.epochs_since_best;
      return false;
    }
    position.best_step = position.step;
    position.best_loss = loss;
    position.epochs_since_best = 0;
    return true;
  }
};

}  // namespace lockstep
