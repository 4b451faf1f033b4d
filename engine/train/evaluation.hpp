#pragma once

#include "engine/data/normalization.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"

namespace lockstep {

struct Validation {
  Index count = 0;  // sequences
  double loss = 0;
  std::optional<double> accuracy;  // for classification
  std::optional<double> rmse;      // for regression, in the targets' own units
};

// Goes through the source once, each sample on one rank. Communicates, and waits for the device.
Validation evaluate(Platform& platform, Model& model, SampleSource& source, const ColumnScaling& target_scaling,
                    int micro_batches);

}  // namespace lockstep
