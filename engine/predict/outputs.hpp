#pragma once

#include "engine/data/prepare/stored_source.hpp"
#include "engine/layers/model.hpp"
#include "engine/train/platform.hpp"

namespace lockstep::predict {

// A row of the prediction file: a sequence, a window or a step.
struct Item {
  Index position = 0;  // in the input
  const Stretch* sequence = nullptr;
  Index last_row = 0;
  Index first_value = 0;  // in Outputs::values
};

struct Outputs {
  std::vector<Item> items;    // in the order of the input
  std::vector<float> values;  // as the model gives them: logits, or standardised values
  bool of_steps = false;      // the items are windows or steps, not whole sequences
};

// A window gives its last step's output, even if the model has one for each step.
Outputs run_model(Platform& platform, Model& model, StoredSource& source);

}  // namespace lockstep::predict
